//! The table of options as flags, and the way back from options to `CLSAN_OPTIONS`.

use super::terminal::{cannot, say, shown};
use crate::options::{
    Colour, DECLARATIONS, Declaration, Inject, Leaks, LogFormat, OnError, Options, Severities, Size, Stop,
};
use crate::rules::Rule;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use std::path::PathBuf;
use std::time::Duration;

pub const VARIABLE: &str = "CLSAN_OPTIONS";

/// The options that still matter once the records are written.
const OF_THE_REPORT: [&str; 10] = [
    "exitcode",
    "quiet",
    "colour",
    "suppressions",
    "severity",
    "leaks",
    "allow_one_off_leaks",
    "wrappers",
    "binaries",
    "test_frame",
];

/// The options that were given as flags.
pub struct Flags<const REPORT_ONLY: bool>(Vec<(&'static str, String)>);
pub type RunFlags = Flags<false>;
pub type ReportFlags = Flags<true>;

impl<const REPORT_ONLY: bool> Flags<REPORT_ONLY> {
    fn declarations() -> impl Iterator<Item = &'static Declaration> {
        let flags = DECLARATIONS.iter().filter(|option| option.name != "command_socket");
        flags.filter(|option| !REPORT_ONLY || OF_THE_REPORT.contains(&option.name))
    }

    /// As they could be given again.
    pub fn words(&self) -> Vec<String> {
        self.0.iter().map(|(name, value)| format!("--{}={value}", name.replace('_', "-"))).collect()
    }

    /// The flags over `CLSAN_OPTIONS`, whose bad entries are reported and left out.
    pub fn over_environment(&self) -> Result<Options, String> {
        let (mut options, problems) = Options::parse(&in_environment());
        for problem in problems {
            say(format_args!("{VARIABLE}: {problem}"));
        }
        self.0.iter().try_for_each(|(name, value)| options.set(name, value))?;
        if let Some(folder) = &options.binaries {
            folder.read_dir().map_err(cannot("read the folder of binaries", folder))?;
        }
        Ok(options)
    }
}

pub fn in_environment() -> String {
    std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

fn flag(option: &'static Declaration) -> Arg {
    let flag = Arg::new(option.name)
        .long(option.name.replace('_', "-"))
        .aliases((option.name == "colour").then_some("color"))
        .value_name(option.shape)
        .action(ArgAction::Append)
        .help_heading("Options that CLSAN_OPTIONS can set too");
    match (option.shape, option.default) {
        ("0|1", _) => flag.help(option.help).num_args(0..=1).require_equals(true).default_missing_value("1"),
        (_, "") => flag.help(option.help),
        (_, default) => flag.help(format!("{} [default: {default}]", option.help)),
    }
}

impl<const REPORT_ONLY: bool> Args for Flags<REPORT_ONLY> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::declarations().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const REPORT_ONLY: bool> FromArgMatches for Flags<REPORT_ONLY> {
    /// A repeated flag adds to a list, and replaces any other value.
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |option: &'static Declaration| {
            let mut values: Vec<String> = matches.get_many(option.name)?.cloned().collect();
            Some((option.name, if option.shape.ends_with(",...") { values.join(",") } else { values.pop()? }))
        };
        Ok(Flags(Self::declarations().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// A value as its option's parser reads it.
trait Spell {
    fn spell(&self) -> Result<String, String>;
}

macro_rules! spell_as {
    ($($($type:ty),+ => |$value:ident| $text:expr;)*) => {$($(
        impl Spell for $type {
            fn spell(&self) -> Result<String, String> {
                let $value = self;
                Ok($text)
            }
        }
    )+)*};
}

spell_as! {
    u8, u16, u32, u64, bool, String => |value| value.to_string();
    OnError, Colour, Leaks, LogFormat => |choice| format!("{choice:?}").to_lowercase();
    Inject => |goal| if let Inject::Fail(id) = goal { id.clone() } else { "learn".to_owned() };
    Size => |size| size.0.to_string();
    Vec<Stop> => |stops| stops.iter().map(Stop::to_string).collect::<Vec<_>>().join(",");
    Vec<String> => |list| list.join(",");
    Severities => |changed| {
        let spelled = |&rule: &Rule| Some(format!("{}={}", rule.id(), changed.of(rule)?.id()));
        Rule::ALL.iter().filter_map(spelled).collect::<Vec<_>>().join(",")
    };
}

/// Absolute, as the program may change its working folder.
impl Spell for PathBuf {
    fn spell(&self) -> Result<String, String> {
        let path = std::path::absolute(self).map_err(cannot("resolve", self))?.into_os_string();
        path.into_string().map_err(|path| format!("{VARIABLE} cannot name {}, which is not UTF-8", shown(path)))
    }
}

impl<T: Spell> Spell for Option<T> {
    fn spell(&self) -> Result<String, String> {
        self.as_ref().map_or(Ok(String::new()), T::spell)
    }
}

/// The value of `CLSAN_OPTIONS` that gives `options`.
pub fn spell(options: &Options) -> Result<String, String> {
    let (defaults, mut entries) = (Options::default(), Vec::new());
    macro_rules! each {
        ($($name:ident)*) => {
            // The pattern has no `..`, so a new option cannot be forgotten.
            let Options { $($name),* } = options;
            $(if *$name != defaults.$name {
                entries.push(Options::spell(stringify!($name), &$name.spell()?));
            })*
        };
    }
    each! {
        on_error stop_at exitcode record quiet colour suppressions severity leaks allow_one_off_leaks wrappers binaries test_frame test_env
        stack_depth quarantine_objects quarantine_bytes growth_objects growth_bytes backlog_commands backlog_bytes
        guard_host audit_driver trace trace_limit profile_queues log_file log_format inject command_socket
    }
    Ok(entries.join(":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_reaches_the_layer() {
        for option in DECLARATIONS {
            let value = match option.shape {
                "FILE" | "FOLDER" => "/a \"b\":c",
                "RULE=LEVEL,..." => "leak=note,growth=off",
                "CALL@ID" => "clCreateKernel@0123456789ab",
                "WHAT,..." => "findings,double-release,sub-buffer#58",
                "PATTERN,..." => "gpu::*,a b",
                choices if choices.contains('|') => choices.rsplit('|').next().unwrap(),
                _ => "7",
            };
            let mut options = Options::default();
            options.set(option.name, value).unwrap();
            assert_ne!(options, Options::default(), "{}", option.name);
            assert_eq!(Options::parse(&spell(&options).unwrap()), (options, vec![]));
        }
    }

    #[test]
    fn the_options_of_the_report_exist() {
        assert_eq!(ReportFlags::declarations().count(), OF_THE_REPORT.len());
    }
}
