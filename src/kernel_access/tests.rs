use super::*;
use proptest::prelude::*;

const SOURCE: &str = include_str!("../../tests/fixtures/kernels/access.cl");
const UNOPTIMIZED: &[u8] = include_bytes!("../../tests/fixtures/kernels/access-O0.spv");
const OPTIMIZED: &[u8] = include_bytes!("../../tests/fixtures/kernels/access-O2.spv");

fn source(text: &str, options: &str) -> Program {
    Program::read(Code::Source { text: text.as_bytes(), options: options.as_bytes() })
}

/// As `access.cl` spells it.
fn word(argument: Argument) -> String {
    let access = match argument.access {
        Access::MayRead => "may-read".to_owned(),
        access => format!("{access:?}").to_lowercase(),
    };
    let start = if argument.starts_at_zero { "@0" } else { "" };
    match argument.index {
        Index::GlobalId { element_bytes, .. } if argument.access != Access::Unknown => {
            format!("{access}{start}/{element_bytes}")
        }
        _ => format!("{access}{start}"),
    }
}

/// The arguments of `access.cl` for which `program` has another answer.
fn differences(program: &Program) -> Vec<String> {
    let (mut differences, kernels) = (Vec::new(), SOURCE.split("\n// expect: ").skip(1));
    assert_eq!(kernels.clone().count(), program.kernels.len());
    for kernel in kernels {
        let (words, rest) = kernel.split_once("\nkernel void ").unwrap();
        let name = rest.split_once('(').unwrap().0;
        for (index, expected) in words.split(' ').enumerate() {
            let found = word(program.argument(name, index));
            differences.extend((found != expected).then(|| format!("{name} {index}: {found}")));
        }
    }
    differences
}

/// Of the first argument of the kernel `k`.
fn access(text: &str, options: &str) -> Access {
    source(text, options).argument("k", 0).access
}

fn with_body(body: &str) -> String {
    format!("kernel void k(global int *p, int n) {{\n{body}\n}}")
}

#[test]
fn source_gives_each_answer() {
    assert_eq!(differences(&source(SOURCE, "")), [""; 0]);
}

#[test]
fn source_reads_the_same_as_editors_and_drivers_keep_it() {
    let saved = format!("\u{feff}{}\0", SOURCE.replace("out[i]", "ou\\\nt[i]").replace('\n', "\r\n"));
    assert_eq!(differences(&source(&saved, "-cl-std=CL2.0\0")), [""; 0]);
}

#[test]
fn unoptimized_spirv_gives_the_same_answers_in_both_byte_orders() {
    assert_eq!(differences(&Program::read(Code::SpirV(UNOPTIMIZED))), [""; 0]);
    let swapped: Vec<_> = UNOPTIMIZED.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    assert_eq!(differences(&Program::read(Code::SpirV(&swapped))), [""; 0]);
}

#[test]
fn optimized_spirv_differs_only_where_the_optimizer_changed_the_kernel() {
    // The loop has got a test of `n` before it, and the two stores have become one.
    assert_eq!(differences(&Program::read(Code::SpirV(OPTIMIZED))), ["sum 1: may-read", "either_way 0: writes@0/4"]);
}

#[test]
fn build_options_decide_what_is_compiled() {
    let text = with_body("#if MODE > 1 && defined(OUT)\nOUT(p[0]);\n#elif MODE\nn = *p;\n#endif");
    assert_eq!(access(&text, ""), Access::Unused);
    assert_eq!(access(&text, "-w -D MODE"), Access::Reads);
    assert_eq!(access(&text, "-DMODE=2 -D OUT(x)=x++"), Access::Writes);
    assert_eq!(access(&text, "-DMODE=2 -D \"OUT(x)=n = x\""), Access::Reads);
    assert_eq!(access(&text, "-DMODE=2 -DOUT(x)=x++ -UOUT"), Access::Reads);
    assert_eq!(access(&text, "-DMODE -cl-std=CLC++"), Access::Unknown);
}

#[test]
fn an_answer_holds_whatever_the_compiler_defines() {
    let either = |one, other| access(&with_body(&format!("#ifdef cl_khr_fp64\n{one}\n#else\n{other}\n#endif")), "");
    assert_eq!(either("*p = 1;", "*p = 2;"), Access::Writes);
    assert_eq!(either("*p = 1;", "n = *p;"), Access::Unknown);
    assert_eq!(either("n = *p;", ""), Access::MayRead);
    assert_eq!(either("*p = 1;", "#error it's needed"), Access::Writes);
    assert_eq!(access(&with_body("#if __OPENCL_VERSION__ >= 200\n*p = 1;\n#endif"), ""), Access::Unknown);
}

#[test]
fn a_header_may_define_anything() {
    let after_header = |body| access(&format!("#include \"other.h\"\n{}", with_body(body)), "");
    assert_eq!(after_header("n = *p;"), Access::Reads);
    assert_eq!(after_header("p[0] = helper(n);"), Access::Writes);
    for body in ["CLEAR(p[0]);", "FINISH;", "#ifdef DEBUG\n*p = 1;\n#endif", "#include \"body.h\"", "Ref r = *p;"] {
        assert_eq!(after_header(body), Access::Unknown, "{body}");
    }
}

#[test]
fn macros_expand_as_in_c() {
    for (text, expected) in [
        ("#define p p\n*p = 1;", Access::Writes),
        ("#define f(x) x = 1\n#define g f\ng\n(*p);", Access::Writes),
        ("#define drop(...)\ndrop(*p = 1, (2, 3));", Access::Unused),
        ("#define say(f, ...) printf(f, ##__VA_ARGS__)\nsay(\"\"); say(\"%d\", *p);", Access::Reads),
        ("#define name(x) #x\nprintf(name(*p = 1));", Access::Unused),
        ("#define join(a, b, c) a ## b ## c\njoin(, p, )[0] join(+, , =) 1;", Access::Writes),
        ("#define on(x) x\n#undef on\n#define on(x)\non(*p = 1);", Access::Unused),
        ("// *p = 1; \\\n*p = 1;\n/* *p = 1; */ printf(\"\\\" *p = 1; //\"); n = '\"' + *p;", Access::Reads),
    ] {
        assert_eq!(access(&with_body(text), ""), expected, "{text}");
    }
}

#[test]
fn every_spelling_of_a_write_is_one() {
    for body in [
        "(*p)++;",
        "--p[1];",
        "*p++ = 1;",
        "p[0] <<= 1;",
        "n = (*(p + n) = 2);",
        "((global int4 *)p)->xy = (int2)(1, 2);",
        "global int (*rows)[4] = (global int (*)[4])p; rows[1][2] = 1;",
        "vstore4((int4)(0), n, p);",
        "global int *q; q = &p[n] - 1; do *q = 1; while (0);",
        "if (get_local_id(0) == 0) *p = 1;",
    ] {
        assert_eq!(access(&with_body(body), ""), Access::Writes, "{body}");
    }
}

#[test]
fn what_only_looks_like_a_write_is_none() {
    for body in ["n = *p++;", "p += *p;", "n *= *p == 1;", "int t[2]; t[*p] = 1;"] {
        assert_eq!(access(&with_body(body), ""), Access::Reads, "{body}");
    }
    for body in ["if (0) *p = 1;", "return; *p = 1;", "n = sizeof(*p = 1);", "n && (*p = 1);", "while (0) *p = 1;"] {
        assert_eq!(access(&with_body(body), ""), Access::Unknown, "{body}");
    }
}

#[test]
fn a_write_out_of_sight_is_never_a_read() {
    for body in [
        "global int *q = 0, **r = &q; *r = p; *q = 1;",
        "union { global int *p; ulong n; } u; u.n = (ulong)p; *u.p = 1;",
        "*((global char *)0 + (size_t)p) = 1;",
        "intel_sub_group_block_write(p, 1);",
        "asm(\"st [%0], 1\" :: \"l\"(p));",
        "void (^block)(void) = ^{ *p = 1; }; block();",
        "goto end; end: *p = 1;",
        "k(p, n);",
    ] {
        assert_eq!(access(&with_body(&format!("n = *p; {body}")), ""), Access::Unknown, "{body}");
    }
    let overloads = "__attribute__((overloadable)) void f(global int *p) { *p = 1; }
        __attribute__((overloadable)) void f(global float *p) {}";
    assert_eq!(access(&(overloads.to_owned() + &with_body("f(p);")), ""), Access::Unknown);
}

#[test]
fn only_the_whole_id_and_the_whole_element_give_a_range() {
    let index = |body| source(&with_body(body), "").argument("k", 0).index;
    let range = |element_bytes, is_unconditional| Index::GlobalId { element_bytes, is_unconditional };
    assert_eq!(index("int i; i = get_global_id(0); *(p + i) = 1;"), range(4, true));
    assert_eq!(index("int i = get_global_id(0); n = p[i]; if (i < n) p[i] = 1;"), range(4, false));
    assert_eq!(index("vstore3((int3)(0), get_global_id(0), p);"), range(12, true));
    for body in [
        "uchar i = get_global_id(0); p[i] = 1;",
        "p[get_global_id(1)] = 1;",
        "int i = get_global_id(0); p[i++] = 1;",
        "*(global long *)(p + get_global_id(0)) = 1;",
        "((global int2 *)p)[get_global_id(0)].x = 1;",
        "p[get_global_id(0)] = p[0];",
    ] {
        assert_eq!(index(body), Index::Other, "{body}");
    }
}

#[test]
fn what_a_loop_has_changed_is_not_known_behind_it() {
    let starts_at_zero = |body| source(&with_body(body), "").argument("k", 0).starts_at_zero;
    assert!(starts_at_zero("int at = 0; for (int i = 0; i < n; i++) p[at++] = 1;"));
    assert!(starts_at_zero("int at = 0; for (int i = 0; i < n; i++) n--; p[at] = 1;"));
    assert!(!starts_at_zero("int at = 0; for (int i = 0; i < n; i++) at += i; p[at] = 1;"));
    assert!(!starts_at_zero("int at = 0, i = 0; do at += i++; while (i < n); p[at] = 1;"));
}

#[test]
fn an_atomic_function_writes_only_if_it_is_no_load_and_surely_runs() {
    let writes = |body| source(&with_body(body), "").argument("k", 0).surely_writes();
    assert!(writes("atomic_inc(p);"));
    assert!(!writes("if (n) atomic_inc(p);"));
    assert!(!writes("n = atomic_load_explicit((global atomic_int *)p, memory_order_relaxed);"));
}

#[test]
fn a_kernel_that_cannot_be_read_spares_the_others() {
    let program = source(&format!("kernel void odd(vendor_t x) {{ }}\n{}", with_body("*p = 1;")), "");
    assert_eq!(program.argument("k", 0).access, Access::Writes);
    assert_eq!([program.argument("odd", 0), program.argument("k", 9)], [Argument::default(); 2]);
}

#[test]
fn programs_that_are_too_deep_or_multiply_are_unknown_even_on_a_small_stack() {
    let doubling = |step: fn(usize) -> String| (1..60).map(step).collect::<String>();
    let texts = [
        with_body(&format!("n = {}*p{};", "(".repeat(5000), ")".repeat(5000))),
        with_body(&format!("{}n = *p;{}", "for (;;) {".repeat(5000), "}".repeat(5000))),
        with_body(&format!("#define f(x) x\nn = {}*p{};", "f(".repeat(300), ")".repeat(300))),
        doubling(|n| format!("#define m{n} m{0} m{0}\n", n - 1)) + &with_body("m59"),
        doubling(|n| format!("void f{n}() {{ f{0}(); f{0}(); }}\n", n - 1)) + &with_body("f59();"),
        doubling(|n| format!("#ifdef __option{n}\n#endif\n")) + &with_body("n = *p;"),
    ];
    let read = move || texts.map(|text| access(&text, ""));
    let answers = std::thread::Builder::new().stack_size(64 << 10).spawn(read).unwrap().join().unwrap();
    assert_eq!(answers, [Access::Unknown; 6]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_programs_are_read_without_a_panic(damage: [(prop::sample::Index, prop::sample::Index); 6]) {
        let damaged = |intact: &[u8]| {
            let mut bytes = intact.to_vec();
            for (to, from) in &damage {
                bytes[to.index(intact.len())] = *from.get(intact);
            }
            bytes
        };
        Program::read(Code::Source { text: &damaged(SOURCE.as_bytes()), options: b"" });
        Program::read(Code::SpirV(&damaged(OPTIMIZED)));
        let cut = damage[0].0.index(OPTIMIZED.len());
        let access = Program::read(Code::SpirV(&OPTIMIZED[..cut])).argument("copy", 0).access;
        prop_assert!(matches!(access, Access::Writes | Access::Unknown));
    }
}
