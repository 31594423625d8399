//! Prints a script as a C program that needs nothing of clsan.

use super::features::{LISTED, Requirement};
use super::script::*;

/// The program runs again and again for this long, as a fault may show only sometimes.
pub const SECONDS_OF_REPEATS: u64 = 4;
const SECONDS_TO_AWAIT: u64 = 6;
const SECONDS_TO_HANG: u64 = 12;

/// Each definition, after the text that calls for it. A definition may call for those above it.
fn helpers() -> Vec<(&'static str, String)> {
    let ints = CELLS * CELL_INTS;
    vec![
        ("pthread_", "#include <pthread.h>".into()),
        ("PROT_", "#include <sys/mman.h>".into()),
        ("", "#define STOP(status, ...) (fprintf(stderr, \"line %d: \", __LINE__), fprintf(stderr, __VA_ARGS__), _exit(status))".into()),
        ("", "#define NEED(offered) if (!(offered)) STOP(77, \"the device lacks %s\\n\", #offered)".into()),
        ("CHECK(", "#define CHECK(holds, otherwise) if (!(holds)) STOP(1, \"%s\\n\", otherwise)".into()),
        ("AWAIT(", format!(
            "#define AWAIT(holds, otherwise) for (time_t since = time(0); !(holds); usleep(100)) if (time(0) > since + {SECONDS_TO_AWAIT}) STOP(1, \"%s\\n\", otherwise)"
        )),
        ("", "#define OK(call) do { cl_int code = call; if (code) STOP((code >= -6 && code <= -4) || code == -18 ? 77 : 1, \"error %d\\n\", code); } while (0)".into()),
        ("NEW(", "#define NEW(creation) do { cl_int error = 0; creation; OK(error); } while (0)".into()),
        ("EXT(", "#define EXT(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))".into()),
        ("INFO(", "#define INFO(query, object, name, type) ({ type answer = 0; OK(query(object, name, sizeof answer, &answer, NULL)); answer; })".into()),
        ("STATUS(", "#define STATUS(event) INFO(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int)".into()),
        ("", "static cl_platform_id platform; static cl_device_id device; static unsigned pace;".into()),
        ("about(", "static cl_ulong *about(cl_uint name) { cl_ulong *answer = calloc(8, 4096); clGetDeviceInfo(device, name, 32000, answer, NULL); return answer; }".into()),
        ("store(", "static cl_uint *store(cl_uint *to, int count, cl_uint value) { while (count--) to[count] = value; return to; }".into()),
        ("page_of(", format!(
            "static cl_uint *page_of(cl_uint value) {{ return store(mmap(NULL, {BYTES}, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), {ints}, value); }}"
        )),
        ("all_of(", format!(
            "static long all_of(volatile cl_uint *from) {{ for (int i = 1; i < {CELL_INTS}; i++) if (from[i] != from[0]) return -1; return from[0]; }}"
        )),
        ("add_one", format!(
            "static void add_one(void *arguments) {{ for (int i = 0; i < {CELL_INTS}; i++) (*(cl_uint **)arguments)[i]++; }}"
        )),
        ("note(", "static void note(struct tally *tally) { static _Atomic int turns; tally->turn = ++turns; tally->runs++; }".into()),
    ]
}

struct Printer<'a>(&'a Script);

impl Printer<'_> {
    fn name(&self, variable: Variable) -> &str {
        &self.0.variables[variable.0].1
    }

    fn routine(&self, id: RoutineId) -> String {
        let stem = match self.0.routines[id.0].caller {
            Caller::Event => "on_event",
            Caller::MemoryDestructor | Caller::ContextDestructor => "on_destroy",
            Caller::SvmFree => "on_free",
            Caller::Thread => "in_thread",
        };
        format!("{stem}{}", id.0)
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn value(&self, value: &Value) -> String {
        match *value {
            Value::Null => "NULL".into(),
            Value::Number(number) => number.to_string(),
            Value::Constant(name, _) => name.split_whitespace().collect::<Vec<_>>().join(" "),
            Value::Variable(variable) | Value::Cell(variable, 0) => self.name(variable).into(),
            Value::Cell(variable, cell) => format!("{} + {}", self.name(variable), cell * CELL_INTS),
            Value::Address(variable) => format!("&{}", self.name(variable)),
            Value::Array(c_type, ref items) => format!("({c_type}[]){{{}}}", self.list(items)),
            Value::Text(text) => format!("{text:?}"),
            Value::ImageFormat => "&(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}".into(),
            Value::ImageDescription(None) => format!("&(cl_image_desc){{CL_MEM_OBJECT_IMAGE2D, {CELL_INTS}, {CELLS}}}"),
            Value::ImageDescription(Some(buffer)) => {
                let (width, buffer) = (CELLS * CELL_INTS, self.name(buffer));
                format!("&(cl_image_desc){{CL_MEM_OBJECT_IMAGE1D_BUFFER, {width}, .buffer = {buffer}}}")
            }
            Value::SlowRounds => {
                let megahertz = self.value(&Value::megahertz());
                format!("{SLOW_ROUNDS_PER_MEGAHERTZ} * pace * ({megahertz} ?: {USUAL_MEGAHERTZ})")
            }
            Value::Callback(id) => self.routine(id),
            Value::Tally(id) => format!("&tally[{}]", id.0),
            Value::NativeKernel => "add_one".into(),
            Value::Runs(id) => format!("tally[{}].runs", id.0),
            Value::StatusGiven(id) => format!("tally[{}].status", id.0),
            Value::Turn(id) => format!("tally[{}].turn", id.0),
            Value::Content(pointer, cell) => format!("all_of({})", self.value(&Value::Cell(pointer, cell))),
            Value::Info(_, event, ..) if *value == Value::status(event) => format!("STATUS({})", self.name(event)),
            Value::Info(function, object, ref name, c_type) => {
                format!("INFO({}, {}, {}, {c_type})", function.name, self.name(object), self.value(name))
            }
        }
    }

    fn claim(&self, word: &str, claim: &Claim) -> String {
        let comparisons = claim.any.iter().map(|Comparison(left, relation, right)| {
            let sign = match relation {
                Relation::Equal => "==",
                Relation::Unequal => "!=",
                Relation::Above => ">",
                Relation::AtMost => "<=",
            };
            format!("{} {sign} {}", self.value(left), self.value(right))
        });
        format!("{word}({}, {:?});", comparisons.collect::<Vec<_>>().join(" || "), claim.seen)
    }

    fn call(&self, function: Function, arguments: &[Value], returns: Returns) -> String {
        let callee = if function.offset.is_some() { function.name.into() } else { format!("EXT({})", function.name) };
        let arguments = self.list(arguments);
        match returns {
            Returns::Success if function == cl!(clBuildProgram) => {
                format!("NEED({callee}({arguments}) == CL_SUCCESS);")
            }
            Returns::Success => format!("OK({callee}({arguments}));"),
            Returns::Created(result) => format!("NEW({} = {callee}({arguments}, &error));", self.name(result)),
            Returns::Allocated(result) => format!("NEED({} = {callee}({arguments}));", self.name(result)),
            Returns::Handle(result) | Returns::Code(result) => {
                format!("{} = {callee}({arguments});", self.name(result))
            }
            Returns::Ignored => format!("{callee}({arguments});"),
        }
    }

    fn statement(&self, statement: &Statement) -> String {
        match *statement {
            Statement::Call(function, ref arguments, returns) => self.call(function, arguments, returns),
            Statement::NewHostMemory(host, value) => format!("{} = page_of({value});", self.name(host)),
            Statement::Store(to, cells, value) => format!("store({}, {}, {value});", self.name(to), cells * CELL_INTS),
            Statement::GiveBack(host) => {
                format!("mprotect({}, {BYTES}, PROT_NONE); /* the driver must be done with it */", self.name(host))
            }
            Statement::Assign(variable, ref value) => format!("{} = {};", self.name(variable), self.value(value)),
            Statement::Nap => format!("usleep({NAP_MICROSECONDS} * pace);"),
            Statement::Check(ref claim) => self.claim("CHECK", claim),
            Statement::Await(ref claim) => self.claim("AWAIT", claim),
            Statement::Spawn(id) => {
                format!(
                    "pthread_t thread{0}; NEED(!pthread_create(&thread{0}, NULL, {1}, NULL));",
                    id.0,
                    self.routine(id)
                )
            }
            Statement::Join(id) => format!("pthread_join(thread{}, NULL);", id.0),
            Statement::Repeat(times, ref body) => {
                format!("for (int i = 0; i < {times}; i++) {{ {}}}", self.inline(body))
            }
            Statement::EndOfChecks => {
                "/* After a terminated command, even a release is implementation-defined. */".into()
            }
        }
    }

    fn inline(&self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement) + " ").collect()
    }

    fn block<'a>(&self, statements: impl IntoIterator<Item = &'a Statement>) -> String {
        let mut text = String::new();
        for statement in statements {
            text += &format!("    {}\n", self.statement(statement));
            if *statement == Statement::EndOfChecks {
                break;
            }
        }
        text
    }

    fn definition(&self, id: RoutineId) -> String {
        let Routine { caller, body } = &self.0.routines[id.0];
        let (name, body) = (self.routine(id), self.inline(body));
        let (parameters, start) = match caller {
            Caller::Thread => return format!("static void *{name}(void *unused) {{ {body}return NULL; }}\n"),
            Caller::Event => ("cl_event event, cl_int status", format!("tally[{}].status = status; ", id.0)),
            Caller::MemoryDestructor => ("cl_mem memory", String::new()),
            Caller::ContextDestructor => ("cl_context context", String::new()),
            Caller::SvmFree => ("cl_command_queue queue, cl_uint count, void **pointers", String::new()),
        };
        format!("static void CL_CALLBACK {name}({parameters}, void *data) {{ {start}{body}note(data); }}\n")
    }

    fn variables(&self) -> String {
        let mut by_type: Vec<(&str, Vec<String>)> = Vec::new();
        for (c_type, name) in &self.0.variables[1..] {
            let (base, name) =
                c_type.strip_suffix(" *").map_or((*c_type, name.clone()), |base| (base, format!("*{name}")));
            match by_type.iter_mut().find(|entry| entry.0 == base) {
                Some(entry) => entry.1.push(name),
                None => by_type.push((base, vec![name])),
            }
        }
        let declarations: Vec<_> =
            by_type.iter().map(|(base, names)| format!("static {base} {};", names.join(", "))).collect();
        declarations.chunks(4).map(|line| line.join(" ") + "\n").collect()
    }

    fn needs(&self) -> String {
        let requirements: Vec<_> = self.0.needs.iter().flat_map(|feature| feature.requirements()).collect();
        let versions =
            requirements.iter().filter_map(|it| if let Requirement::Version(it) = it { Some(it) } else { None });
        let mut tests = Vec::new();
        tests.extend(
            versions.max().map(|newest| format!("strcmp((char *)about(CL_DEVICE_VERSION), \"OpenCL {newest}\") >= 0")),
        );
        for requirement in &requirements {
            let test = match requirement {
                Requirement::Version(_) => continue,
                Requirement::Extension(name) => format!("strstr((char *)about(CL_DEVICE_EXTENSIONS), {name:?})"),
                Requirement::AnyOf(name, bits) => format!("*about({}) & {}", self.value(name), self.value(bits)),
                Requirement::NoneOf(name, bits) => format!("!(*about({}) & {})", self.value(name), self.value(bits)),
                Requirement::Lists(name, item) => {
                    let (name, item) = (self.value(name), self.value(item));
                    (0..LISTED)
                        .map(|index| format!("about({name})[{index}] == {item}"))
                        .collect::<Vec<_>>()
                        .join(" || ")
                }
            };
            if !tests.contains(&test) {
                tests.push(test);
            }
        }
        let tests: Vec<_> = tests.iter().map(|test| format!("NEED({test});")).collect();
        tests.chunks(2).map(|line| format!("    {}\n", line.join(" "))).collect()
    }
}

/// `heading` becomes the comment at the top. `heap` is the environment variable that makes freed memory unusable.
pub fn print(script: &Script, heading: &[String], heap: (&str, &str)) -> String {
    let printer = Printer(script);
    let mut code = printer.variables();
    code.extend((0..script.routines.len()).map(|id| printer.definition(RoutineId(id))));
    let has_callbacks = script.routines.iter().any(|routine| routine.caller != Caller::Thread);
    let reset = if has_callbacks { "memset(tally, 0, sizeof tally), " } else { "" };
    let releases =
        script.fixtures.iter().rev().map(|it| format!("OK({}({}));", it.release.name, printer.name(it.variable)));
    let releases: Vec<_> = releases.chain(["return 0;".into()]).collect();
    code += &format!(
        "\nstatic void run(void) {{\n{body}}}\n\n\
         int main(int argc, char **argv) {{\n    \
             if (!getenv({name:?})) setenv({name:?}, {value:?}, 1), execv(\"/proc/self/exe\", argv); /* overwrite what is freed */\n    \
             time_t start = time(0); alarm({SECONDS_TO_HANG}); /* ends a hang */\n    \
             NEED(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));\n\
             {needs}{fixtures}    \
             for (int i = 0; i < 2 || (i < 2000 && time(0) < start + {SECONDS_OF_REPEATS}); i++) pace = i % 4 == 1 ? {SLOW_PACE} : 1, {reset}run();\n    \
             {releases}\n}}\n",
        body = printer.block(&script.body),
        name = heap.0,
        value = heap.1,
        needs = printer.needs(),
        fixtures = printer.block(script.fixtures.iter().flat_map(|fixture| &fixture.create)),
        releases = releases.join(" "),
    );
    for (wanted, definition) in helpers().into_iter().rev() {
        if code.contains(wanted) {
            code = format!("{definition}\n{code}");
            if wanted == "note(" {
                let count = script.routines.len();
                code = format!("static struct tally {{ _Atomic int runs, status, turn; }} tally[{count}];\n{code}");
            }
        }
    }
    // Each word that could end the comment or join lines is broken up.
    let heading: Vec<_> =
        heading.iter().map(|line| line.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")).collect();
    format!(
        "/* {} */\n\
         #define CL_TARGET_OPENCL_VERSION 300\n#define CL_USE_DEPRECATED_OPENCL_1_2_APIS\n{beta}\
         #include <CL/opencl.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <time.h>\n#include <unistd.h>\n{code}",
        heading.join("\n * "),
        beta = if code.contains("KHR") { "#define CL_ENABLE_BETA_EXTENSIONS\n" } else { "" },
    )
}
