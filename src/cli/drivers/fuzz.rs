//! `clsan driver-fuzz`.

use super::{devices, outputs};
use crate::cli::flags::seconds;
use crate::cli::status;
use crate::cli::terminal::{self, cannot, shown};
use crate::generator::Recipe;
use crate::probes::fuzz::campaign::{self, Observer, Plan, Results};
use crate::probes::fuzz::fault::Fault;
use crate::probes::fuzz::files::{self, Baseline, KnownFault, Search};
use crate::probes::fuzz::worker;
use crate::probes::model::Target;
use crate::sys::isolate::Interruption;
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    devices: devices::Choice,
    /// How long to search on each device [default: 60, or no limit with --programs]
    #[arg(long, value_name = "N", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Stop after this many programs on each device
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    programs: Option<u64>,
    /// The seed of the first program; the next ones count up from it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many programs run at once [default: one for each processor, from 4 to 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    /// Where to write a C program for each fault
    #[arg(long, value_name = "FOLDER", default_value = "driver-faults")]
    out: PathBuf,
    /// Run only this program, from a fault's "rerun" line
    #[arg(long, value_name = "RECIPE", value_parser = |text: &str| Recipe::try_from(text.to_owned()))]
    #[arg(conflicts_with_all = ["seconds", "programs", "seed"])]
    replay: Option<Recipe>,
    #[command(flatten)]
    files: outputs::Files,
    /// The device of a child process, and the folder for its notes.
    #[arg(long, hide = true, num_args = 2)]
    worker: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let [device, folder] = &arguments.worker[..] else { return fuzz(&arguments) };
    let index = device.to_str().and_then(|text| text.split_once(':'));
    let index = index.and_then(|(platform, device)| Some([platform.parse().ok()?, device.parse().ok()?]));
    let library = arguments.devices.library.first().map(PathBuf::as_path);
    worker::run(library, index.ok_or("a worker needs PLATFORM:DEVICE")?, Path::new(folder))
}

/// Shows the progress on one device, and writes each fault's program at once, so that an interruption loses nothing.
struct Progress<'a> {
    target: &'a Target,
    folder: &'a Path,
    known: Vec<&'a KnownFault>,
    /// Those of all devices, which share the folder.
    ids: &'a Mutex<HashSet<String>>,
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Observer for Progress<'_> {
    /// A spinner on a terminal, and a line now and then in a log.
    fn ran(&self, results: &Results) {
        const LOG_EVERY: Duration = Duration::from_secs(15);
        let message =
            format!("{}, {}", counted(results.programs, "program"), counted(results.faults.len() as u64, "fault"));
        let mut last_line = self.last_line.lock().expect("a panic ends the command");
        if self.bar.is_hidden() && last_line.elapsed() > LOG_EVERY {
            *last_line = Instant::now();
            terminal::say(&message);
        }
        self.bar.set_message(message);
    }

    fn found(&self, fault: &mut Fault) -> Result<(), String> {
        fault.is_known = self.known.iter().any(|known| known.signature.is_same_fault(&fault.signature));
        let (mut ids, name) = (self.ids.lock().expect("a panic ends the command"), fault.id.clone());
        for number in 2.. {
            if ids.insert(fault.id.clone()) {
                break;
            }
            fault.id = format!("{name}--{number}");
        }
        fault.file = self.folder.join(format!("{}.c", fault.id));
        self.bar.suspend(|| terminal::say(format!("found {}", fault.id)));
        std::fs::create_dir_all(self.folder).map_err(cannot("create", self.folder))?;
        outputs::replace(&fault.file, &fault.c_program(self.target))
    }

    fn merged(&self, earlier: &Fault, into: &Fault) -> Result<(), String> {
        self.bar.suspend(|| terminal::say(format!("{} is a case of {}", earlier.id, into.id)));
        std::fs::remove_file(&earlier.file).map_err(cannot("remove", &earlier.file))
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Finds a bad path before the search, and leaves nothing behind.
fn check_folder(folder: &Path) -> Result<(), String> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest).map(drop).map_err(cannot("write in", folder))
}

fn fuzz(arguments: &Arguments) -> Result<u8, String> {
    let baseline = arguments.files.baseline.as_deref().map(Baseline::load).transpose()?.unwrap_or_default();
    check_folder(&arguments.out)?;
    arguments.files.check()?;
    let targets = arguments.devices.targets(Duration::from_secs(60))?;
    let first_seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (interruption, ids) = (Interruption::catch(), Mutex::default());
    let (mut searches, mut outcomes) = (Vec::new(), Vec::new());
    for target in targets.into_iter().take_while(|_| !interruption.has_come()) {
        let known = baseline.faults_of(&target);
        let plan = arguments.plan(&target, &known, first_seed, interruption);
        let from = if arguments.replay.is_some() { String::new() } else { format!(", from seed {first_seed}") };
        terminal::say(format!("testing {}{from}", target.name()));
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(200));
        let last_line = Mutex::new(Instant::now());
        let progress = Progress { target: &target, folder: &arguments.out, known, ids: &ids, bar, last_line };
        let (results, outcome) = campaign::run(&plan, &progress);
        progress.bar.finish_and_clear();
        outcomes.push(outcome.map_err(|why| format!("cannot go on with {}: {}", target.name(), shown(why))));
        let is_whole = !interruption.has_come() && arguments.replay.is_none();
        outcomes.push(arguments.files.print(summary(&target, &results, if is_whole { &progress.known } else { &[] })));
        searches.push(Search { target, first_seed, results });
    }
    outcomes.extend(arguments.files.write(files::json(&searches), files::junit(&searches)));
    let has_new_fault = searches.iter().flat_map(|search| &search.results.faults).any(|fault| !fault.is_known);
    let problems: Vec<_> = outcomes.into_iter().filter_map(Result::err).inspect(|why| terminal::say(why)).collect();
    let is_whole = !interruption.has_come() && searches.iter().all(|search| search.results.is_meaningful());
    Ok(match (has_new_fault, problems.is_empty(), is_whole) {
        (true, ..) => status::ERRORS,
        (false, false, _) => status::UNUSABLE,
        (false, true, false) => status::INCOMPLETE,
        (false, true, true) => 0,
    })
}

impl Arguments {
    fn plan<'a>(
        &self,
        target: &'a Target,
        known: &[&KnownFault],
        first_seed: u64,
        interruption: Interruption,
    ) -> Plan<'a> {
        // A worker often sleeps while it makes sure that a callback does not come.
        let processors = std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 16);
        let usual_time = if self.programs.is_some() { Duration::MAX } else { Duration::from_secs(60) };
        let plan = Plan {
            target,
            time: self.seconds.unwrap_or(usual_time),
            first_seed,
            programs: self.programs.unwrap_or(u64::MAX),
            jobs: self.jobs.map_or(processors, usize::from),
            replays: known.iter().map(|known| known.recipe.clone()).collect(),
            interruption,
        };
        match &self.replay {
            Some(recipe) => Plan { programs: 0, jobs: 1, replays: vec![recipe.clone()], ..plan },
            None => plan,
        }
    }
}

fn summary(target: &Target, results: &Results, baseline: &[&KnownFault]) -> String {
    let mut text = String::new();
    for fault in results.faults.iter().filter(|fault| !fault.is_known) {
        text += &format!("fault: {}\n", fault.id);
        text.extend(fault.explanation(target).into_iter().map(|(label, line)| format!("  {label:8}  {line}\n")));
        text += "\n";
    }
    let (programs, faults) = (counted(results.programs, "program"), counted(results.faults.len() as u64, "fault"));
    text += &format!(
        "{} ({}): {faults} in {programs} and {:.0} s\n",
        target.name(),
        target.versions(),
        results.elapsed.as_secs_f64()
    );
    let is_gone =
        |known: &&&KnownFault| !results.faults.iter().any(|fault| fault.signature.is_same_fault(&known.signature));
    let known: Vec<_> = results.faults.iter().filter(|fault| fault.is_known).map(|fault| fault.id.clone()).collect();
    let gone: Vec<_> = baseline.iter().filter(is_gone).map(|known| shown(&known.id)).collect();
    for (remark, ids) in [("known from the baseline", known), ("no longer seen since the baseline", gone)] {
        if !ids.is_empty() {
            text += &format!("  {remark}: {}\n", ids.join(", "));
        }
    }
    let failures = [(results.unconfirmed, "did not show again"), (results.unexamined, "could not be reduced in time")];
    for (count, fate) in failures.into_iter().filter(|&(count, _)| count > 0) {
        text += &format!("  not reported: {} that {fate}\n", counted(count, "failure"));
    }
    for (why, &count) in &results.given_up {
        text += &format!("  NOT CHECKED: {}, as {}\n", counted(count, "program"), shown(why));
    }
    text
}
