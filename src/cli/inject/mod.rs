//! `clsan inject`: one run for each call stack that can fail, with that call failed.

mod progress;
mod runner;
pub mod worker;

use super::flags::{self, RunFlags};
use super::run::protect_files;
use super::status;
use super::terminal::{self, quoted, say, shown};
use crate::options::{Inject, OnError, Options};
use crate::report::files::Outputs;
use crate::report::injection::{Campaign, Run, Target};
use crate::report::session::Session;
use crate::sys::isolate::Interruption;
use crate::sys::supervise::End;
use progress::Progress;
use runner::{Finished, Runner};
use std::ffi::OsStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

/// A run that takes this many times as long as the normal one, for each job, is not merely slow.
const SLOWNESS: u32 = 3;
/// What the default time limit adds to that.
const PATIENCE: Duration = Duration::from_secs(10);
const OUTPUT_LINES_SHOWN: usize = 10;

const WARNING: &str = "Warning: the program runs many times, once for each call stack, and in each run one OpenCL \
call fails. Whatever it writes, sends or deletes, it does again each time, and it may crash halfway through.";

#[derive(clap::Args)]
#[command(before_help = WARNING)]
#[command(mut_args = |flag| if ["record", "trace", "trace_limit", "inject"].contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag })]
pub struct Arguments {
    /// Fail only calls whose name has this text; * matches anything, and ^ and $ the ends
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    call: Vec<String>,
    /// Fail only calls with such a function, file, module or test on their stack
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    function: Vec<String>,
    /// Run the program only once, and print the calls that would fail
    #[arg(long)]
    list: bool,
    /// How many runs there are at once. They must not disturb each other
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// The time limit of each run, past which it has hung [default: 10, and 3 times the normal run's time for each job]
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    program: worker::Program,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(mut arguments: Arguments) -> Result<u8, String> {
    let options = arguments.flags.over_environment()?;
    refuse_options_of_one_run(&options)?;
    protect_files(&arguments.program.words, &arguments.outputs, &options)?;
    arguments.outputs.check_writable()?;
    let session = Session::new(&options, std::mem::take(&mut arguments.outputs))?;
    let runner = Runner { program: &arguments.program, options: &options, interruption: Interruption::catch() };

    let progress = Progress::of_normal_run(options.quiet);
    let normal = runner.run(Inject::Learn, arguments.timeout);
    drop(progress);
    let Some(Finished { records, ending, output, time }) = normal? else { return Ok(status::INTERRUPTED) };
    let ending = match ending {
        Ok(ending) => ending,
        Err(status) => {
            say(output.trim().trim_start_matches("clsan: "));
            return Ok(status);
        }
    };
    let end = ending.program;
    let (mut campaign, mut targets) = Campaign::begin(session, records.path(), ending);
    drop(records);
    tell_of_normal_run(end, &output, targets.is_empty());
    if end == Some(End::TimedOut) {
        campaign.finish(&options);
        return Ok(status::TIMED_OUT);
    }
    let stacks = targets.len();
    targets.retain(|target| arguments.selects(target));
    if targets.is_empty() {
        campaign.note_incomplete(match stacks {
            0 => "the normal run made no call that can fail, so nothing was tested".to_owned(),
            _ => format!("--call and --function match none of the {stacks} call stacks; --list alone shows them"),
        });
    } else if arguments.list {
        let lines = targets.iter().map(|target| format!("{}  {}\n", shown(&target.id), shown(target.place())));
        return terminal::print(lines.collect::<String>()).map(|()| 0);
    } else {
        fail_each(&arguments, &runner, &targets, time, &mut campaign);
    }
    let verdict = campaign.finish(&options);
    Ok(if runner.interruption.has_come() { status::INTERRUPTED } else { status::of(&verdict, &options) })
}

impl Arguments {
    fn selects(&self, target: &Target) -> bool {
        (self.call.is_empty() || self.call.iter().any(|pattern| target.is_call(pattern.trim())))
            && (self.function.is_empty() || self.function.iter().any(|pattern| target.is_under(pattern.trim())))
    }

    /// The command that repeats the run for `id`, and the one that debugs its process `process`.
    fn commands(&self, id: &str, process: &[String]) -> [String; 2] {
        fn line<T: AsRef<OsStr>>(words: &[T]) -> String {
            words.iter().map(quoted).collect::<Vec<_>>().join(" ")
        }
        let mut flags = self.flags.words();
        flags.retain(|flag| !flag.starts_with("--quiet"));
        flags.extend(self.program.keep_loader.then(|| "--keep-loader".to_owned()));
        let flags: String = flags.iter().map(|flag| format!(" {}", quoted(flag))).collect();
        [
            format!("clsan run{flags} --inject {id} -- {}", line(&self.program.words)),
            format!("clsan gdb{flags} --inject {id} -- {}", line(process)),
        ]
    }
}

fn refuse_options_of_one_run(options: &Options) -> Result<(), String> {
    let given = [
        ("record", options.record.is_some()),
        ("trace", options.trace.is_some()),
        ("inject", options.inject.is_some()),
        ("on_error=abort", options.on_error == OnError::Abort),
        ("on_error=trap", options.on_error == OnError::Trap),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(name, _)| {
        Err(format!("the option {name} is for a single run; add it to the `clsan run` command that a finding gives"))
    })
}

/// The program's output is not shown, unless it may explain why there is little to test.
fn tell_of_normal_run(end: Option<End>, output: &str, has_no_targets: bool) {
    let how = match end {
        Some(End::Exited(0)) | None if !has_no_targets => return,
        Some(End::Exited(status)) => format!("exited with {status}"),
        Some(End::Signalled(signal)) => format!("was ended by signal {signal}"),
        Some(End::TimedOut) | None => "was stopped at the time limit".to_owned(),
    };
    let lines: Vec<_> = output.lines().collect();
    let last = lines[lines.len().saturating_sub(OUTPUT_LINES_SHOWN)..].iter();
    let last: String = last.map(|line| format!("\n  {}", shown(line))).collect();
    say(format_args!("the normal run {how}{}{last}", if last.is_empty() { "" } else { "; its output ended with" }));
}

fn fail_each(arguments: &Arguments, runner: &Runner, targets: &[Target], normal: Duration, campaign: &mut Campaign) {
    let jobs = targets.len().min(arguments.jobs.into());
    let slow = normal * SLOWNESS * jobs as u32;
    let time_limit = arguments.timeout.unwrap_or(Duration::from_secs((slow + PATIENCE).as_secs()));
    let mut progress = Progress::of_runs(targets.len(), normal, runner.options.quiet);
    let (next, mut done) = (AtomicUsize::new(0), 0);
    std::thread::scope(|scope| {
        // Bounded, so that records do not pile up on the disk.
        let (sender, finished) = mpsc::sync_channel(jobs);
        for sender in vec![sender; jobs] {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            scope.spawn(move || {
                for number in numbers.take_while(|&number| number < targets.len() && !runner.interruption.has_come()) {
                    let _ =
                        sender.send((number, runner.run(Inject::Fail(targets[number].id.clone()), Some(time_limit))));
                }
            });
        }
        for (number, outcome) in finished {
            let target = &targets[number];
            let Some(outcome) = outcome.transpose() else { continue };
            match outcome {
                Ok(Finished { records, ending: Ok(ending), output, .. }) => {
                    let run = Run { number, target, ending, output, time_limit, is_limit_tight: time_limit < slow };
                    campaign.add(&run, records.path(), &|id, process| arguments.commands(id, process));
                }
                Ok(Finished { output: why, .. }) | Err(why) => {
                    campaign.note_incomplete(format!("there was no run for {}: {}", target.describe(), why.trim()));
                }
            }
            done += 1;
            progress.advance(&target.describe());
        }
    });
    if done < targets.len() {
        campaign.note_incomplete(format!("it was interrupted after {done} of {} runs", targets.len()));
    } else if campaign.has_findings()
        && let Ok(Some(Finished { records, ending: Ok(ending), .. })) = runner.run(Inject::Learn, Some(time_limit))
    {
        campaign.compare_with(records.path(), ending);
    }
}
