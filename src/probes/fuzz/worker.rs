//! The child process: it loads the driver, and runs the programs that its parent asks for.

use super::fault::Failure;
use super::interpreter::{Interpreter, PROGRESS, Stop};
use super::patience::{Patience, Wait};
use crate::generator::features::{LISTED, Requirement};
use crate::generator::script::{Value, pace_of_run};
use crate::generator::symptom::Symptom;
use crate::generator::{self, Feature, Features, Recipe, Script};
use crate::probes::library::{Api, Handle, Library};
use crate::probes::{last_call, rig, worker};
use crate::sys::isolate::{self, Socket};
use opencl_sys::*;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

#[derive(Clone, Serialize, Deserialize)]
pub enum Checks {
    /// The others would only distract from this one.
    Only(Symptom),
    Without(Vec<Symptom>),
}

impl Checks {
    pub const ALL: Checks = Checks::Without(Vec::new());
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub recipe: String,
    pub checks: Checks,
    /// It runs until it fails, at most this often and for about this long.
    pub runs: u32,
    pub time: Duration,
    pub patience: Patience,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Ready(Features),
    Unusable(String),
    /// A run begins.
    Running,
    Passed,
    Failed(Failure),
    GaveUp(String),
    Hung,
}

pub fn script_of(recipe: &Recipe, features: &Features, checks: &Checks) -> Script {
    let mut script = generator::build(recipe, features).script;
    script.keep_checks(|symptom| match checks {
        Checks::Only(wanted) => symptom == *wanted,
        Checks::Without(unwanted) => !unwanted.contains(&symptom),
    });
    script
}

struct Device {
    api: Api,
    handle: Handle,
}

impl Device {
    fn open(library: Option<&Path>, index: [usize; 2]) -> Result<(Device, Features), String> {
        let found = worker::find_device(Library::open(library)?, index).and_then(|(api, handle)| {
            let device = Device { api, handle };
            device.features().map(|features| (device, features))
        });
        found.map_err(|(rig::Stop::Fail(why) | rig::Stop::Skip(why) | rig::Stop::Unusable(why))| why)
    }

    /// Zeros if the driver does not know the query.
    fn words(&self, name: &Value) -> rig::Outcome<[u64; 16]> {
        let mut words = [0; 16];
        raw!(self.clGetDeviceInfo(
            self.handle,
            number(name) as cl_uint,
            size_of_val(&words),
            words.as_mut_ptr().cast(),
            null_mut()
        ));
        Ok(words)
    }

    fn features(&self) -> rig::Outcome<Features> {
        let extensions = query_text!(self.clGetDeviceInfo(self.handle, CL_DEVICE_EXTENSIONS));
        let of_platform = query_text!(self.clGetPlatformInfo(self.api.platform, CL_PLATFORM_VERSION));
        let version = rig::version_in(&of_platform)
            .min(rig::version_in(&query_text!(self.clGetDeviceInfo(self.handle, CL_DEVICE_VERSION))));
        ensure!(version >= (1, 1), "callbacks and user events need OpenCL 1.1");
        let mut features = Features::new();
        for &feature in Feature::ALL {
            let mut is_offered = true;
            for requirement in feature.requirements() {
                is_offered &= match requirement {
                    Requirement::Version(least) => version >= rig::version_in(&format!("OpenCL {least}")),
                    Requirement::Extension(name) => extensions.split(' ').any(|extension| extension == name),
                    Requirement::AnyOf(name, bits) => self.words(&name)?[0] & number(&bits) != 0,
                    Requirement::NoneOf(name, bits) => self.words(&name)?[0] & number(&bits) == 0,
                    Requirement::Lists(name, item) => self.words(&name)?[..LISTED].contains(&number(&item)),
                };
            }
            features.extend(is_offered.then_some(feature));
        }
        Ok(features)
    }
}

fn number(value: &Value) -> u64 {
    if let Value::Number(number) | Value::Constant(_, number) = *value { number as u64 } else { 0 }
}

/// A lost message shows in the parent as a child that has ended.
fn send(mut socket: &Socket, message: &Message) {
    if let Ok(line) = serde_json::to_string(message) {
        let _ = socket.write_all((line + "\n").as_bytes());
    }
}

/// How long the script that is running may stand still.
static PATIENCE: Mutex<Option<Patience>> = Mutex::new(None);

fn set_patience(patience: Option<Patience>) {
    *PATIENCE.lock().expect("nothing panics under this lock") = patience;
    PROGRESS.fetch_add(1, SeqCst);
}

fn watch_for_hangs(socket: &Socket) -> ! {
    const INTERVAL: Duration = Duration::from_millis(20);
    let (mut seen, mut wait) = (0, Wait::start());
    loop {
        std::thread::sleep(INTERVAL);
        let patience = *PATIENCE.lock().expect("nothing panics under this lock");
        let is_stuck = std::mem::replace(&mut seen, PROGRESS.load(SeqCst)) == seen;
        match patience.filter(|_| is_stuck) {
            None => wait = Wait::start(),
            // A hang costs a new process anyway, so a little more certainty is cheap.
            Some(patience) if wait.is_over(INTERVAL, Patience { idle: patience.idle + 3 * INTERVAL, ..patience }) => {
                send(socket, &Message::Hung);
                isolate::exit_at_once()
            }
            Some(_) => {}
        }
    }
}

fn serve(
    interpreter: &mut Interpreter,
    features: &Features,
    request: &Request,
    socket: &Socket,
) -> Result<Message, String> {
    let script = Box::leak(Box::new(script_of(&request.recipe.parse()?, features, &request.checks)));
    let start = Instant::now();
    for run in (0..request.runs).take_while(|&run| run < 2 || start.elapsed() < request.time) {
        let busy = if interpreter.must_compile(script) { Patience::FULL } else { request.patience }.busy;
        let patience = Patience { busy, ..request.patience };
        send(socket, &Message::Running);
        set_patience(Some(patience));
        let outcome = interpreter.run(script, pace_of_run(run), patience);
        set_patience(None);
        match outcome {
            Ok(()) | Err(Stop::Ended) => {}
            Err(Stop::Failed(failure)) => return Ok(Message::Failed(failure)),
            Err(Stop::GaveUp(why)) => return Ok(Message::GaveUp(why)),
        }
    }
    Ok(Message::Passed)
}

pub fn run(library: Option<&Path>, index: [usize; 2], folder: &Path) -> Result<u8, String> {
    let socket = isolate::socket_from_parent().map_err(|error| format!("cannot reach the parent: {error}"))?;
    let socket: &Socket = Box::leak(Box::new(socket));
    last_call::keep_in(folder).map_err(crate::probes::words::cannot("write in", folder))?;
    match Device::open(library, index) {
        Err(why) => send(socket, &Message::Unusable(why)),
        Ok((device, features)) => {
            std::thread::spawn(|| watch_for_hangs(socket));
            send(socket, &Message::Ready(features.clone()));
            let mut interpreter = Interpreter::new(device.api, device.handle);
            for line in BufReader::new(socket).lines().map_while(Result::ok) {
                let request = serde_json::from_str(&line).map_err(|error| format!("bad request: {error}"))?;
                send(socket, &serve(&mut interpreter, &features, &request, socket)?);
            }
        }
    }
    // Failed programs leave objects and work behind, so the driver's exit code must not run.
    isolate::exit_at_once()
}

/// Runs the script as a probe, often enough for a race to show.
pub fn replay(api: Api, handle: Handle, script: Script) -> rig::Outcome {
    const RUNS: u32 = 400;
    const TIME: Duration = Duration::from_secs(3);
    if let Some(missing) = script.needs.difference(&Device { api, handle }.features()?).next() {
        return Err(rig::lacks(missing.name()));
    }
    let (mut interpreter, script, start) = (Interpreter::new(api, handle), &*Box::leak(script.into()), Instant::now());
    for run in (0..RUNS).take_while(|&run| run < 2 || start.elapsed() < TIME) {
        match interpreter.run(script, pace_of_run(run), Patience::FULL) {
            Ok(()) | Err(Stop::Ended) => {}
            Err(Stop::Failed(failure)) => return Err(rig::Stop::Fail(failure.seen)),
            Err(Stop::GaveUp(why)) => return Err(rig::Stop::Unusable(why)),
        }
    }
    Ok(())
}

/// Runs the programs in this process, on the first device and through the layers of the environment, as an
/// application would. `ran` hears of each.
pub fn run_here(
    recipes: impl Iterator<Item = Recipe>,
    mut ran: impl FnMut(&Recipe, &generator::Program),
) -> Result<(), String> {
    let (device, features) = Device::open(None, [0, 0])?;
    let mut interpreter = Interpreter::new(device.api, device.handle);
    interpreter.tidies_up = true;
    for recipe in recipes {
        let program = generator::build(&recipe, &features);
        ran(&recipe, &program);
        match interpreter.run(Box::leak(Box::new(program.script)), 1, Patience::FULL) {
            Ok(()) | Err(Stop::Ended) => {}
            Err(Stop::Failed(Failure { seen: why, .. }) | Stop::GaveUp(why)) => {
                return Err(format!("{why}, in {recipe}"));
            }
        }
    }
    interpreter.release_fixtures();
    Ok(())
}
