//! The files that `clsan report` writes, read back by the tools that they are for, and the records that it reads.

mod common;

use common::{CLSAN, Driver, Lab, Run, in_repo, text};
use serde_json::{Value, json};
use std::fs;

/// Markup of every form, a terminal's escape sequence, and a forged line.
const ODD: &str = "</script><img src=x onerror=\"document.title='ran'\"> &lt; ]]> \\N {0} \x1b[2J\nclsan: forged";
/// The same as it must be shown.
const ODD_SHOWN: &str =
    "</script><img src=x onerror=\"document.title='ran'\"> &lt; ]]> \\N {0} \\u{1b}[2J\\nclsan: forged";

fn report(lab: &Lab, folder: &str, flags: &[&str]) -> Run {
    let mut command = lab.command(CLSAN);
    lab.finished(command.args(["report", folder, "--json", "report.json"]).args(flags).output().unwrap())
}

fn tool(lab: &Lab, program: &str, package: &str, arguments: &[&str]) -> String {
    let output = lab.command(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{program} (Debian: {package}) failed: {}", text(&output.stderr));
    text(&output.stdout)
}

fn json_file(lab: &Lab, name: &str) -> Value {
    serde_json::from_slice(&fs::read(lab.path(name)).unwrap()).unwrap()
}

/// Opens `report.html` in Chromium, and returns what the function body `script` does.
fn in_browser(lab: &Lab, script: &str) -> Value {
    let page = fs::read_to_string(lab.path("report.html")).unwrap();
    let driver = format!(
        "<script>
        const all = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
        const set = (id, value) => {{
            document.getElementById(id).value = value;
            document.getElementById(id).dispatchEvent(new Event('input'));
            return all('.finding').map((finding) => finding.dataset.rule);
        }};
        const answer = new TextEncoder().encode(JSON.stringify((() => {{ {script} }})()));
        document.documentElement.innerHTML = '@' + answer.join(' ') + '@';
        </script>"
    );
    fs::write(lab.path("driven.html"), page + &driver).unwrap();
    let (profile, page) = (format!("--user-data-dir={}", lab.path("profile").display()), lab.path("driven.html"));
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --dump-dom";
    let mut arguments: Vec<_> = flags.split_whitespace().chain([&profile, page.to_str().unwrap()]).collect();
    // SAFETY: it takes nothing and cannot fail.
    arguments.extend((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    let dom = tool(lab, "chromium", "chromium", &arguments);
    let bytes: Result<Vec<u8>, _> = dom.split('@').nth(1).unwrap().split(' ').map(str::parse).collect();
    serde_json::from_slice(&bytes.expect("the script runs to its end")).unwrap()
}

/// A run with a dangling argument, two leaks and a test name, recorded in `records`.
fn recorded() -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    let program = lab.compile("report/faults.c", &[]);
    for (test, faults) in [("launch", ["dangling", "programs"]), ("loop", ["2000", "0"])] {
        let mut command = lab.with_layer(&program, "record=records:test_env=TEST");
        assert!(command.env("TEST", test).args(faults).output().unwrap().status.success());
    }
    lab
}

/// A record in which every piece of text is `ODD`.
fn odd_record() -> Lab {
    let node = |kind| json!({ "first": { "kind": kind, "serial": 1 }, "label": "\"<\\N&lt;", "state": "owned", "site": 1, "count": 1, "bytes": 0 });
    let picture =
        json!({ "nodes": [node("kernel"), node("buffer")], "edges": [{ "from": 0, "to": 1, "relation": "argument" }] });
    let step = json!({ "text": ODD, "site": 1 });
    let command = json!({ "serial": 1, "queue": { "kind": "queue", "serial": 1 }, "kernel": ODD, "site": 1 });
    record_of([
        json!({ "site": { "id": 1, "call": ODD, "frames": [], "test": ODD, "script": [{ "function": ODD, "file": ODD, "line": 1 }] } }),
        json!({ "finding": { "id": 1, "millis": 0, "finding": {
            "rule": "wrong-type", "kind": "kernel", "message": ODD, "blamed": step, "story": [step],
            "count": 1, "bytes": 0, "uncertain": false, "witnesses": [], "surroundings": picture,
            "unordered": [command, command],
        } } }),
        json!({ "sample": { "millis": 1, "tallies": [{ "site": 1, "kind": "kernel", "count": 1, "bytes": 0 }] } }),
        json!({ "picture": picture }),
        json!({ "incomplete": ODD }),
    ])
}

/// `records/1.clsan`, with `entries` between a header and the end.
fn record_of(entries: impl IntoIterator<Item = Value>) -> Lab {
    let lab = Lab::new(Driver::Icd(""));
    let header = json!({ "header": { "format": "clsan-record", "version": 1, "pid": 1, "command": [ODD], "started_millis": 0, "audit_driver": false } });
    let lines = [header].into_iter().chain(entries).chain([json!("end")]).map(|entry| format!("{entry}\n"));
    fs::create_dir(lab.path("records")).unwrap();
    fs::write(lab.path("records/1.clsan"), lines.collect::<String>()).unwrap();
    lab
}

fn site(id: u32, line: u32) -> Value {
    json!({ "site": { "id": id, "call": "clX", "frames": [], "script": [{ "function": "f", "file": "a.py", "line": line }] } })
}

fn leak_from_site_1(retains: Value) -> Value {
    json!({ "leak": {
        "kind": "event", "site": 1, "count": 1, "bytes": 0, "names": [], "retains": retains, "releases": [],
        "keeps_alive": [], "witnesses": [], "surroundings": { "nodes": [], "edges": [] },
    } })
}

#[test]
fn the_html_summary_has_the_verdicts_of_a_conformance_suite() {
    let mut in_test = site(1, 7);
    in_test["site"]["test"] = json!("leaky");
    let verdicts = json!({ "verdicts": { "leaky": "pass", "wrong": "fail", "right": "pass" } });
    let lab = record_of([in_test, leak_from_site_1(json!([])), verdicts]);
    report(&lab, "records", &["--html", "report.html"]);
    let rows = "return all('#overview tr').map((row) => [...row.cells].slice(1, 4).map((cell) => cell.textContent));";
    assert_eq!(
        in_browser(&lab, rows),
        json!([["Test", "Verdict", "Rule"], ["leaky", "passed", "error: leak"], ["wrong", "failed", "no finding"]])
    );
}

#[test]
fn the_html_report_draws_the_missing_edge_between_the_commands_of_a_race() {
    let lab = Lab::new(Driver::Pocl);
    lab.run(&["--html", "report.html"], lab.compile("cases/race-pooled-buffer-on-second-queue.c", &[]), &[]);
    let from_left_to_right = "return all('.race > *').sort((a, b) => a.offsetLeft - b.offsetLeft)
        .map((part) => part.textContent.split('\\n').slice(0, 2).join(': '));";
    assert_eq!(
        in_browser(&lab, from_left_to_right),
        json!([
            "earlier, on queue#1: kernel \"slow_copy\"",
            "nothing makes the later one wait",
            "later, on queue#2: clEnqueueFillBuffer"
        ])
    );
}

#[test]
fn the_html_report_filters_quotes_and_draws() {
    let lab = recorded();
    report(&lab, "records", &["--html", "report.html"]);
    let seen = in_browser(
        &lab,
        "return {
            source: all('.finding[data-rule^=dangling] .here')[0].textContent,
            deleted: all('.node.deleted .name').map((name) => name.textContent),
            heights: [...all('.series.s0')[0].points].map((point) => -point.y),
            loads: performance.getEntriesByType('resource').length + all('[src], [href]:not([href^=\"#\"])').length,
            filters: [set('rule', 'leak'), set('test', 'launch'), set('rule', ''), set('search', 'BIND_FRONT')],
            facts: document.querySelector('[data-rule=leak] .facts').textContent,
            shown: document.getElementById('shown').value,
        };",
    );
    let dangling = "dangling-kernel-arg";
    assert_eq!(seen["filters"], json!([["leak", "leak"], ["leak"], [dangling, "leak"], [dangling]]));
    assert_eq!(
        (&seen["shown"], &seen["deleted"], &seen["loads"]),
        (&json!("1 of 3"), &json!(["sub-buffer#1"]), &json!(0))
    );
    assert!(seen["facts"].as_str().unwrap().contains("lost: the program no longer had"), "{seen}");
    assert!(seen["source"].as_str().unwrap().contains("@dangling"));
    let heights: Vec<_> = seen["heights"].as_array().unwrap().iter().map(|y| y.as_f64().unwrap()).collect();
    assert!(heights.is_sorted() && heights.windows(2).filter(|pair| pair[0] < pair[1]).count() > 2, "{heights:?}");
}

#[test]
fn the_html_report_draws_a_few_large_buffers_and_lists_errors_first() {
    let tally = |site, kind, count, bytes| json!({ "site": site, "kind": kind, "count": count, "bytes": bytes });
    let sample = |step: u64| {
        let events = (1..=9).map(|site| tally(site, "event", 100 * step, 0));
        let tallies: Vec<_> = events.chain([tally(10, "buffer", step, step << 30)]).collect();
        json!({ "sample": { "millis": 100 * step, "tallies": tallies } })
    };
    let lab = record_of((1..=10).map(|id| site(id, id)).chain((1..=3).map(sample)));
    report(&lab, "records", &["--html", "report.html"]);
    let texts = |selector| format!("all('{selector}').map((element) => element.textContent)");
    let seen =
        in_browser(&lab, &format!("return [{}, {}];", texts(".chart:last-of-type .series"), texts("#timeline td")));
    assert_eq!(seen[0], json!(["buffer at a.py:10"]));
    assert!(seen[1].as_array().unwrap().ends_with(&["3", "3", "3 GiB", "3 GiB"].map(Value::from)), "{seen}");

    // By the names of the tests, the warning would come before the last error.
    let lab = recorded();
    report(&lab, "records", &["--html", "report.html", "--severity", "dangling-kernel-arg=warning"]);
    let seen = in_browser(&lab, &format!("return [{}, {}];", texts("#overview .badge"), texts(".finding .badge")));
    let order = ["error: leak", "error: leak", "warning: dangling-kernel-arg"];
    assert_eq!(seen, json!([order, order]));
}

#[test]
fn junit_has_a_failing_case_for_each_test_with_an_error() {
    let lab = recorded();
    let query = |path: &str| tool(&lab, "xmllint", "libxml2-utils", &["--xpath", path, "report.xml"]).trim().to_owned();
    report(&lab, "records", &["--junit", "report.xml", "--severity", "leak=warning"]);
    assert_eq!(
        query("concat(//testsuite/@tests, count(//testcase), //@failures, count(//failure), count(//error))"),
        "33110"
    );
    assert_eq!(query("string(//testcase[failure/@type='dangling-kernel-arg']/@name)"), "launch");
    assert!(query("string(//testcase[@name='loop']/system-out)").contains("leaked 2000 events"));
}

#[test]
fn sarif_points_at_the_line_from_the_checkout() {
    let lab = recorded();
    let mut command = lab.command(CLSAN);
    command.current_dir(in_repo("")).arg("report").arg(lab.path("records")).arg("--sarif").arg(lab.path("r.sarif"));
    let run = lab.finished(command.arg("--json").arg(lab.path("report.json")).output().unwrap());
    let log = &json_file(&lab, "r.sarif")["runs"][0];
    assert_eq!(log["results"].as_array().unwrap().len(), 3);
    for (result, finding) in log["results"].as_array().unwrap().iter().zip(run.findings()) {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "tests/programs/report/faults.c");
        assert_eq!(place["region"]["startLine"], finding["location"]["line"]);
        assert_eq!(
            log["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
            finding["rule"]
        );
    }
}

#[test]
fn sarif_is_as_github_needs_it() {
    let lab = Lab::new(Driver::Icd(""));
    fs::create_dir(lab.path("checkout")).unwrap();
    std::os::unix::fs::symlink("checkout", lab.path("link")).unwrap();
    fs::copy(in_repo("tests/programs/report/faults.c"), lab.path("link/faults.c")).unwrap();
    let program = lab.compile(lab.path("link/faults.c").to_str().unwrap(), &[]);
    let log = |flags: &[&str], faults: &[&str]| {
        let mut command = lab.command(CLSAN);
        command.current_dir(lab.path("link")).args(["run", "--sarif", "../r.sarif"]).args(flags);
        command.arg(&program).args(faults).output().unwrap();
        json_file(&lab, "r.sarif")["runs"][0].clone()
    };
    let killed = log(&[], &["dangling", "kill"]);
    assert_eq!(killed["invocations"][0]["executionSuccessful"], true);
    assert!(killed["invocations"][0]["toolExecutionNotifications"].to_string().contains("did not finish"));
    assert_eq!(killed["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "faults.c");

    let stackless = log(&["--stack-depth=0"], &["dangling", "retained", "programs"]);
    let mut hashes = std::collections::HashSet::new();
    for result in stackless["results"].as_array().unwrap() {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!((&place["artifactLocation"]["uri"], &place["region"]["startLine"]), (&json!("faults"), &json!(1)));
        hashes.insert(result["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap());
    }
    assert_eq!(hashes.len(), 3);
}

#[test]
fn weakened_checks_and_hints_are_in_every_form_and_do_not_fail_the_run() {
    let (how, hint) = ("clUnknownVENDOR may have waited", "the loader ended early");
    let lab = record_of([json!({ "weakened": how }), json!({ "weakened": how }), json!({ "advice": hint })]);
    let run = report(&lab, "records", &["--junit", "r.xml", "--sarif", "r.sarif", "--html", "r.html"]);
    assert_eq!((run.status, &run.json["weakened"], &run.json["hints"]), (Some(0), &json!([how]), &json!([hint])));
    let read = |name| fs::read_to_string(lab.path(name)).unwrap();
    for form in [&run.stderr, &read("r.xml"), &read("r.sarif"), &read("r.html")] {
        assert!(form.contains(how) && form.contains(hint), "{form}");
    }
    assert!([&run.stderr, &read("r.html")].iter().all(|form| form.contains("some checks were weakened")));
}

/// One tree of values for the whole report would not fit.
#[test]
fn reports_are_written_one_finding_at_a_time() {
    let frames =
        |id: u32| (0..30).map(|depth| json!({ "function": "f", "file": "a.py", "line": id + depth })).collect();
    let entries = (1..=3000).flat_map(|id| {
        let (script, mut leak): (Value, _) = (frames(id), leak_from_site_1(json!([])));
        leak["leak"]["site"] = json!(id);
        [json!({ "site": { "id": id, "call": "clX", "frames": [], "script": script } }), leak]
    });
    let lab = record_of(entries);
    let script = r#"ulimit -d 150000; exec "$0" report records --quiet --sarif r.sarif --json report.json"#;
    let run = lab.finished(lab.command("sh").args(["-c", script, CLSAN]).output().unwrap());
    assert_eq!((run.status, run.findings().len()), (Some(23), 3000));
    assert_eq!(fs::read_to_string(lab.path("r.sarif")).unwrap().matches("\"ruleId\"").count(), 3000);
}

#[test]
fn the_graph_folds_a_site_into_a_node_and_shows_what_it_keeps() {
    let lab = recorded();
    report(&lab, "records", &["--graph", "graph.json", "--dot", "graph.dot"]);
    let graphs = &json_file(&lab, "graph.json")["graphs"];
    let node = |id: &Value| {
        let node = &graphs[0]["nodes"][id.as_u64().unwrap() as usize];
        format!("{} {} {}", node["count"], node["state"], node["kind"]).replace('"', "")
    };
    let edges = graphs[0]["edges"].as_array().unwrap().iter();
    let edges: Vec<_> = edges.map(|edge| format!("{} > {}", node(&edge["from"]), node(&edge["to"]))).collect();
    assert!(edges.contains(&"1 held context > 2 owned program".to_owned()), "{edges:?}");
    assert!(edges.iter().any(|edge| edge.ends_with("> 2000 owned event")), "{edges:?}");
    assert!(graphs[1]["edges"].as_array().unwrap().iter().any(|edge| edge["relation"] == "argument"));
    let drawn = tool(&lab, "dot", "graphviz", &["-Tsvg", "graph.dot"]);
    assert!(drawn.contains(">2000 events<") && drawn.contains("kernel#1 &quot;bump&quot;"), "{drawn}");
}

#[test]
fn names_stay_text_in_every_form() {
    let lab = odd_record();
    let flags = "--html report.html --junit report.xml --dot graph.dot --sarif r.sarif --gen-suppressions all.supp";
    let run = report(&lab, "records", &flags.split(' ').collect::<Vec<_>>());
    assert_eq!(run.findings()[0]["test"], ODD);
    assert!(run.stderr.contains(ODD_SHOWN) && !run.stderr.contains('\x1b') && !run.stderr.contains("\nclsan: forged"));

    let name = tool(&lab, "xmllint", "libxml2-utils", &["--xpath", "string(//testcase/@name)", "report.xml"]);
    assert_eq!(name.trim_end(), ODD_SHOWN);
    let drawn: Value = serde_json::from_str(&tool(&lab, "dot", "graphviz", &["-Tjson", "graph.dot"])).unwrap();
    assert!(drawn.to_string().contains(&json!("kernel#1 \"\"<\\N&lt;\"").to_string()), "{drawn}");
    let result = &json_file(&lab, "r.sarif")["runs"][0]["results"][0];
    assert!(result["message"]["text"].as_str().unwrap().contains("{{0}}"));

    let script = "const option = document.getElementById('test').options[1].value;
        return [document.querySelectorAll('img').length, all('.message')[0].textContent, set('test', option)];";
    assert_eq!(in_browser(&lab, script), json!([0, ODD_SHOWN, ["wrong-type"]]));
    assert_eq!(report(&lab, "records", &["--suppressions", "all.supp"]).json["summary"]["suppressed"], 1);
}

#[test]
fn a_site_that_is_defined_twice_means_the_same_whatever_is_written() {
    let sample =
        json!({ "sample": { "millis": 1, "tallies": [{ "site": 1, "kind": "event", "count": 1, "bytes": 0 }] } });
    let lab = record_of([site(1, 10), sample, site(1, 20), leak_from_site_1(json!([]))]);
    for flags in [&[][..], &["--html", "report.html"]] {
        assert_eq!(report(&lab, "records", flags).findings()[0]["location"]["line"], 10, "{flags:?}");
    }
}

/// In quadratic time this would outlast the lab's limit.
#[test]
fn a_very_long_history_is_written() {
    const SITES: u32 = 20_000;
    let retains = (1..=SITES).map(|site| json!({ "site": site, "count": 1 })).collect();
    let lab = record_of((1..=SITES).map(|id| site(id, id)).chain([leak_from_site_1(retains)]));
    let output = lab.command(CLSAN).args(["report", "records", "--quiet", "--sarif", "r.sarif"]).output().unwrap();
    assert_eq!(output.status.code(), Some(23));
    assert_eq!(fs::read_to_string(lab.path("r.sarif")).unwrap().matches("\"frames\"").count(), SITES as usize + 1);
}

#[test]
fn a_graph_with_too_many_edges_is_not_drawn() {
    let kinds = ["context", "queue", "program", "kernel", "buffer", "image", "event"];
    let node = |at: usize| {
        let (first, state) = (json!({ "kind": kinds[at / 12], "serial": at }), ["owned", "held"][at % 2]);
        json!({ "first": first, "label": at.to_string(), "state": state, "site": 0, "count": 1, "bytes": 0 })
    };
    let edges = (0..84).flat_map(|to| (0..to).map(move |from| json!({ "from": from, "to": to, "relation": "child" })));
    let (nodes, edges): (Value, Value) = ((0..84).map(node).collect(), edges.collect());
    let lab = record_of([json!({ "picture": { "nodes": nodes, "edges": edges } })]);
    report(&lab, "records", &["--html", "report.html"]);
    assert!(fs::read_to_string(lab.path("report.html")).unwrap().contains("too many edges to draw"));
}

#[test]
fn an_unwritable_file_is_named_and_costs_no_other() {
    let run = report(&odd_record(), "records", &["--html", "missing/report.html"]);
    assert!(run.stderr.contains("cannot write missing/report.html"));
    assert_eq!(run.rules(), ["wrong-type"]);
}

#[test]
fn version_1_records_and_baselines_still_open() {
    let lab = Lab::new(Driver::Icd(""));
    let folder = in_repo("tests/fixtures/version-1");
    let run = report(&lab, folder.to_str().unwrap(), &[]);
    insta::assert_snapshot!(run.stderr);
    let run = report(&lab, folder.to_str().unwrap(), &["--baseline", folder.join("baseline.json").to_str().unwrap()]);
    assert_eq!(run.findings().iter().map(|finding| &finding["in_baseline"]).collect::<Vec<_>>(), [true; 4]);
}

#[test]
fn one_record_of_a_folder_can_be_reported() {
    let lab = Lab::new(Driver::Icd(""));
    let one = |name: &str| report(&lab, in_repo("tests/fixtures/version-1").join(name).to_str().unwrap(), &[]);
    let (ended, killed) = (one("ended.clsan"), one("killed.clsan"));
    assert_eq!((ended.findings().len(), &ended.json["incomplete"]), (4, &json!([])));
    assert_eq!((killed.status, &killed.json["unfinished"][0]["census"][0]["count"]), (Some(24), &json!(1)));
    assert!(one("baseline.json").stderr.contains("was not written by clsan"));
}

#[test]
fn a_record_that_is_cut_short_newer_foreign_or_missing_is_never_clean() {
    let whole = fs::read_to_string(in_repo("tests/fixtures/version-1/ended.clsan")).unwrap();
    let cut = whole[..whole.find("{\"leak\"").unwrap() + 20].to_owned();
    for (content, findings, reason) in [
        (Some(cut), 1, "is cut short in line"),
        (Some(whole.replace("\"version\":1", "\"version\":2")), 0, "has format version 2"),
        (Some("rule,line\n".to_owned()), 0, "was not written by clsan"),
        (Some(String::new()), 0, "is empty"),
        (None, 0, "the layer loaded in no process"),
    ] {
        let lab = Lab::new(Driver::Icd(""));
        if let Some(content) = content {
            fs::write(lab.path("1.clsan"), content).unwrap();
        }
        let run = report(&lab, ".", &[]);
        assert_eq!((run.findings().len(), run.status), (findings, Some(if findings > 0 { 23 } else { 24 })));
        assert!(run.stderr.contains(reason) && run.json["incomplete"].to_string().contains(reason), "{}", run.stderr);
    }
}
