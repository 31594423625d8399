//! Runs a script on a device. It calls OpenCL with whatever the script says, so it belongs in a process of its own.

use super::fault::Failure;
use super::patience::{Patience, Wait};
use crate::generator::script::*;
use crate::generator::symptom::Symptom;
use crate::probes::last_call;
use crate::probes::library::{Api, Handle};
use crate::sys::isolate;
use opencl_sys::*;
use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

/// Rises whenever the main thread gets on, so that another thread can tell a hang.
pub static PROGRESS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone)]
pub enum Stop {
    Failed(Failure),
    /// The driver ran out of resources or could not build a kernel, which it may.
    GaveUp(String),
    /// The script has no more checks.
    Ended,
}

pub struct Interpreter {
    api: Api,
    device: Handle,
    functions: HashMap<&'static str, usize>,
    /// In the order of their creation.
    fixtures: Vec<(&'static Fixture, usize)>,
    /// Goes on after `EndOfChecks`, where a crash would be nobody's fault.
    pub tidies_up: bool,
}

/// One run of a script. It is never freed, as a faulty driver may call back at any time.
struct Run {
    script: &'static Script,
    functions: HashMap<&'static str, usize>,
    variables: Vec<AtomicUsize>,
    tallies: OnceLock<Vec<Tally>>,
    turns: AtomicI64,
    /// How many statements of the body have begun.
    position: AtomicUsize,
    pace: u32,
    patience: Patience,
    main_thread: ThreadId,
    threads: Mutex<HashMap<RoutineId, JoinHandle<()>>>,
    /// What went wrong in a callback or a thread.
    stop: OnceLock<Stop>,
}

/// A callback's user data.
struct Tally {
    run: &'static Run,
    routine: RoutineId,
    runs: AtomicI64,
    status: AtomicI64,
    turn: AtomicI64,
}

impl Interpreter {
    pub fn new(api: Api, device: Handle) -> Interpreter {
        Interpreter { api, device, functions: HashMap::new(), fixtures: Vec::new(), tidies_up: false }
    }

    /// Whether running the script may take a compiler's time.
    pub fn must_compile(&self, script: &Script) -> bool {
        let is_build =
            |statement: &Statement| matches!(statement, Statement::Call(it, ..) if *it == cl!(clBuildProgram));
        let missing = script.fixtures.iter().filter(|fixture| self.fixture(fixture).is_none());
        missing.flat_map(|fixture| &fixture.create).chain(&script.body).any(is_build)
    }

    fn fixture(&self, wanted: &Fixture) -> Option<usize> {
        self.fixtures.iter().find(|(fixture, _)| fixture.key == wanted.key).map(|&(_, handle)| handle)
    }

    fn look_up(&mut self, function: Function) -> Result<(&'static str, usize), Stop> {
        let find = || match function.offset {
            Some(offset) => self.api.core::<usize>(function.name, offset, |_| None),
            None => self.api.extension(function.name),
        };
        let address = self.functions.get(function.name).copied().or_else(find);
        let address = address.ok_or_else(|| Stop::GaveUp(format!("{} is missing", function.name)))?;
        self.functions.insert(function.name, address);
        Ok((function.name, address))
    }

    pub fn run(&mut self, script: &'static Script, pace: u32, patience: Patience) -> Result<(), Stop> {
        let run: &Run = Box::leak(Box::new(Run {
            script,
            functions: script
                .functions()
                .into_iter()
                .map(|function| self.look_up(function))
                .collect::<Result<_, _>>()?,
            variables: script.variables.iter().map(|_| AtomicUsize::new(0)).collect(),
            tallies: OnceLock::new(),
            turns: AtomicI64::new(0),
            position: AtomicUsize::new(0),
            pace,
            patience,
            main_thread: thread::current().id(),
            threads: Mutex::default(),
            stop: OnceLock::new(),
        }));
        let tally = |id| Tally { run, routine: RoutineId(id), runs: 0.into(), status: 0.into(), turn: 0.into() };
        run.tallies.get_or_init(|| (0..script.routines.len()).map(tally).collect());
        run.set(DEVICE, self.device as usize);
        for fixture in &script.fixtures {
            match self.fixture(fixture) {
                Some(handle) => run.set(fixture.variable, handle),
                None => {
                    run.execute_all(&fixture.create)?;
                    self.fixtures.push((fixture, run.get(fixture.variable)));
                }
            }
        }
        match run.execute_body() {
            Err(Stop::Ended) => {
                let rest = script.body[run.position.load(SeqCst)..].iter();
                rest.filter(|_| self.tidies_up).for_each(|statement| _ = run.execute(statement));
                Ok(())
            }
            outcome => outcome.inspect_err(|_| run.set_remaining_user_events()),
        }
    }

    pub fn release_fixtures(&mut self) {
        for (fixture, handle) in self.fixtures.drain(..).rev() {
            // SAFETY: it is the release function for this handle, and was looked up for the script that made it.
            unsafe { isolate::call_with_words(self.functions[fixture.release.name] as *const c_void, &[handle]) };
        }
    }
}

fn leaked<T>(items: Vec<T>) -> i64 {
    items.leak().as_ptr() as i64
}

fn judge(function: Function, code: cl_int) -> Result<(), Stop> {
    let seen = || format!("{} returned {code}", function.name);
    match code {
        CL_SUCCESS => Ok(()),
        _ if is_lack_of_resources(code) || function == cl!(clBuildProgram) => Err(Stop::GaveUp(seen())),
        _ => Err(Stop::Failed(Failure { symptom: Symptom::CallFails, section: function.name.into(), seen: seen() })),
    }
}

impl Run {
    fn get(&self, variable: Variable) -> usize {
        self.variables[variable.0].load(SeqCst)
    }

    fn set(&self, variable: Variable, value: usize) {
        self.variables[variable.0].store(value, SeqCst);
    }

    fn tally(&self, routine: RoutineId) -> &Tally {
        &self.tallies.get().expect("they are made with the run")[routine.0]
    }

    fn cell(&self, pointer: Variable, cell: usize) -> *mut u32 {
        (self.get(pointer) + cell * CELL_BYTES) as *mut u32
    }

    fn store(&self, pointer: Variable, cells: usize, value: u32) {
        // SAFETY: a script stores only to host memory and mappings that it may write, within their size.
        (0..cells * CELL_INTS).for_each(|index| unsafe { self.cell(pointer, 0).add(index).write_volatile(value) });
    }

    fn content(&self, pointer: Variable, cell: usize) -> i64 {
        // SAFETY: as in `store`. The reads are volatile, as a faulty driver may still be writing.
        let read = |index| unsafe { self.cell(pointer, cell).add(index).read_volatile() };
        if (1..CELL_INTS).all(|index| read(index) == read(0)) { read(0).into() } else { -1 }
    }

    fn call(&self, function: Function, arguments: &[usize]) -> usize {
        if thread::current().id() == self.main_thread {
            last_call::note(function.name);
        }
        // SAFETY: OpenCL's functions take integers and pointers, and the generator gives each what it asks for.
        unsafe { isolate::call_with_words(self.functions[function.name] as *const c_void, arguments) }
    }

    fn words(&self, values: &[Value]) -> Result<Vec<usize>, Stop> {
        values.iter().map(|value| self.value(value).map(|word| word as usize)).collect()
    }

    /// What a value points to stays valid, as it may in C.
    fn value(&self, value: &Value) -> Result<i64, Stop> {
        Ok(match *value {
            Value::Null => 0,
            Value::Number(number) | Value::Constant(_, number) => number,
            Value::Variable(variable) => self.get(variable) as i64,
            Value::Cell(pointer, cell) => self.cell(pointer, cell) as i64,
            Value::Address(variable) => self.variables[variable.0].as_ptr() as i64,
            Value::Array("cl_uint", ref items) => leaked(self.words(items)?.into_iter().map(|it| it as u32).collect()),
            Value::Array(_, ref items) => leaked(self.words(items)?),
            Value::Text(text) => CString::new(text).expect("the texts have no NUL").into_raw() as i64,
            Value::ImageFormat => leaked(vec![CL_RGBA, CL_UNSIGNED_INT8]),
            Value::ImageDescription(buffer) => leaked(vec![cl_image_desc {
                image_type: if buffer.is_some() { CL_MEM_OBJECT_IMAGE1D_BUFFER } else { CL_MEM_OBJECT_IMAGE2D },
                image_width: if buffer.is_some() { CELLS * CELL_INTS } else { CELL_INTS },
                image_height: if buffer.is_some() { 0 } else { CELLS },
                image_depth: 0,
                image_array_size: 0,
                image_row_pitch: 0,
                image_slice_pitch: 0,
                num_mip_levels: 0,
                num_samples: 0,
                buffer: buffer.map_or(0, |buffer| self.get(buffer)) as Handle,
            }]),
            Value::SlowRounds => match self.value(&Value::megahertz())? {
                0 => (SLOW_ROUNDS_PER_MEGAHERTZ * self.pace * USUAL_MEGAHERTZ).into(),
                megahertz => i64::from(SLOW_ROUNDS_PER_MEGAHERTZ * self.pace) * megahertz,
            },
            Value::Callback(routine) => match self.script.routines[routine.0].caller {
                Caller::Event => on_event as *const () as i64,
                Caller::SvmFree => on_free as *const () as i64,
                _ => on_destruction as *const () as i64,
            },
            Value::Tally(routine) => std::ptr::from_ref(self.tally(routine)) as i64,
            Value::NativeKernel => add_one as *const () as i64,
            Value::Runs(routine) => self.tally(routine).runs.load(SeqCst),
            Value::StatusGiven(routine) => self.tally(routine).status.load(SeqCst),
            Value::Turn(routine) => self.tally(routine).turn.load(SeqCst),
            Value::Content(pointer, cell) => self.content(pointer, cell),
            Value::Info(function, object, ref name, c_type) => {
                let (mut wide, mut narrow) = (0i64, 0i32);
                let is_narrow = matches!(c_type, "cl_int" | "cl_uint");
                let (size, answer) =
                    if is_narrow { (4, &raw mut narrow as usize) } else { (8, &raw mut wide as usize) };
                let arguments = [self.get(object), self.value(name)? as usize, size, answer, 0];
                judge(function, self.call(function, &arguments) as cl_int)?;
                if is_narrow { narrow.into() } else { wide }
            }
        })
    }

    /// How it is broken, if it is.
    fn breach(&self, claim: &Claim) -> Result<Option<Stop>, Stop> {
        let mut seen = claim.seen.clone();
        for Comparison(left, relation, right) in &claim.any {
            let (found, wanted) = (self.value(left)?, self.value(right)?);
            let holds = match relation {
                Relation::Equal => found == wanted,
                Relation::Unequal => found != wanted,
                Relation::Above => found > wanted,
                Relation::AtMost => found <= wanted,
            };
            if holds {
                return Ok(None);
            }
            match left {
                Value::Content(..) if found < 0 => seen += " (the ints differ)",
                Value::Content(..) | Value::Info(.., "cl_int" | "cl_uint") => seen += &format!(" (it gave {found})"),
                _ => {}
            }
        }
        Ok(Some(Stop::Failed(Failure { symptom: claim.symptom, section: claim.section.into(), seen })))
    }

    fn wait_for(&self, claim: &Claim) -> Result<(), Stop> {
        const QUICK_POLLS: u32 = 10;
        let (mut wait, mut polls) = (Wait::start(), 0);
        while let Some(breach) = self.breach(claim)? {
            polls += 1;
            let interval = Duration::from_micros(if polls <= QUICK_POLLS { 100 } else { 2000 });
            if polls > QUICK_POLLS && wait.is_over(interval, self.patience) {
                return Err(breach);
            }
            thread::sleep(interval);
            PROGRESS.fetch_add(1, SeqCst);
        }
        Ok(())
    }

    fn execute_call(&self, function: Function, arguments: &[Value], returns: Returns) -> Result<(), Stop> {
        let (mut words, mut code) = (self.words(arguments)?, CL_SUCCESS);
        if matches!(returns, Returns::Created(_)) {
            words.push(&raw mut code as usize);
        }
        let result = self.call(function, &words);
        match returns {
            Returns::Success => code = result as cl_int,
            Returns::Allocated(_) if result == 0 => code = CL_OUT_OF_RESOURCES,
            Returns::Created(variable) | Returns::Allocated(variable) | Returns::Handle(variable) => {
                self.set(variable, result)
            }
            Returns::Code(variable) => self.set(variable, result as cl_int as usize),
            Returns::Ignored => {}
        }
        judge(function, code)
    }

    fn execute(&'static self, statement: &Statement) -> Result<(), Stop> {
        let threads = || self.threads.lock().expect("nothing panics under this lock");
        match *statement {
            Statement::Call(function, ref arguments, returns) => self.execute_call(function, arguments, returns)?,
            Statement::NewHostMemory(host, value) => {
                let page =
                    isolate::new_page(BYTES).ok_or_else(|| Stop::GaveUp("the host has no memory left".into()))?;
                self.set(host, page as usize);
                self.store(host, CELLS, value);
            }
            Statement::Store(pointer, cells, value) => self.store(pointer, cells, value),
            // SAFETY: it came from `new_page`, and a script does not use what it has given back.
            Statement::GiveBack(host) => unsafe { isolate::revoke_page(self.get(host) as *mut c_void, BYTES) },
            Statement::Assign(variable, ref value) => self.set(variable, self.value(value)? as usize),
            Statement::Nap => thread::sleep(Duration::from_micros((NAP_MICROSECONDS * self.pace).into())),
            Statement::Check(ref claim) => self.breach(claim)?.map_or(Ok(()), Err)?,
            Statement::Await(ref claim) => self.wait_for(claim)?,
            Statement::Spawn(routine) => {
                let spawned = thread::Builder::new().spawn(move || self.tally(routine).run_routine());
                threads().insert(routine, spawned.map_err(|error| Stop::GaveUp(format!("no new thread: {error}")))?);
            }
            Statement::Join(routine) => {
                let thread = threads().remove(&routine);
                last_call::note("pthread_join");
                thread.map(JoinHandle::join);
            }
            Statement::Repeat(times, ref body) => (0..times).try_for_each(|_| self.execute_all(body))?,
            Statement::EndOfChecks => return Err(Stop::Ended),
        }
        Ok(())
    }

    /// A program that stops half-way must not leave a user event unset, as the next one's releases would be undefined.
    fn set_remaining_user_events(&'static self) {
        for statement in &self.script.body[self.position.load(SeqCst)..] {
            if let Statement::Call(function, arguments, _) = statement
                && *function == cl!(clSetUserEventStatus)
                && self.value(&arguments[0]).is_ok_and(|event| event != 0)
            {
                _ = self.execute(statement);
            }
        }
    }

    fn execute_body(&'static self) -> Result<(), Stop> {
        self.script.body.chunks(1).try_for_each(|statement| {
            self.position.fetch_add(1, SeqCst);
            self.execute_all(statement)
        })
    }

    fn execute_all(&'static self, statements: &[Statement]) -> Result<(), Stop> {
        statements.iter().try_for_each(|statement| {
            self.execute(statement)?;
            PROGRESS.fetch_add(1, SeqCst);
            self.stop.get().cloned().map_or(Ok(()), Err)
        })
    }
}

impl Tally {
    fn run_routine(&self) {
        let run = self.run;
        // The rest still runs after a failure, as the main thread may be waiting for it.
        for statement in &run.script.routines[self.routine.0].body {
            if let Err(stop) = run.execute(statement) {
                run.stop.get_or_init(|| stop);
            }
        }
        self.turn.store(run.turns.fetch_add(1, SeqCst) + 1, SeqCst);
        self.runs.fetch_add(1, SeqCst);
    }
}

extern "C" fn on_event(_event: Handle, status: cl_int, tally: &Tally) {
    tally.status.store(status.into(), SeqCst);
    tally.run_routine();
}

extern "C" fn on_destruction(_object: Handle, tally: &Tally) {
    tally.run_routine();
}

extern "C" fn on_free(_queue: Handle, _count: cl_uint, _pointers: *mut c_void, tally: &Tally) {
    tally.run_routine();
}

/// The driver has put the address of the buffer's storage into the block of arguments.
extern "C" fn add_one(arguments: &mut &mut [u32; CELL_INTS]) {
    arguments.iter_mut().for_each(|value| *value = value.wrapping_add(1));
}
