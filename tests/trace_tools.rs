//! `tensormem replay`, and `plan` and `report` on traces, as a user runs them.
#![cfg(feature = "cli")]

#[path = "common/command.rs"]
mod runner;

use std::process::Command;

use runner::{run, run_with};
use serde_json::Value;

const MIB: u64 = 1 << 20;

/// `late` stays, so a second pass has 8 MiB more at the peak.
const TRACE: &str = "op,id,size\nalloc,weights,16MiB\nalloc,x,40MiB\nalloc,empty,0\nfree,x,\n\
    free,empty,\nstep,,\nalloc,x,40MiB\nfree,x,\nalloc,late,8MiB\nstep,,\n";

fn replay(options: &str, input: &str, expected: i32) -> Value {
    let (status, json, message) = run(&format!("replay --json {options}"), input);
    assert_eq!(status, expected, "{message}");
    serde_json::from_str(&json).unwrap()
}

/// The block of a page that is fenced with this label.
fn snippet(page: &'static str, label: &str) -> &'static str {
    page.split_once(&format!("```{label}\n")).unwrap().1.split_once("```").unwrap().0
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn per_step(figures: &Value, name: &str) -> Vec<u64> {
    figures["steps"].as_array().unwrap().iter().map(|step| number(&step[name])).collect()
}

#[test]
fn later_passes_keep_the_blocks_that_are_never_freed() {
    assert_eq!(replay("- --place dry", TRACE, 0)["peak_live"], 56 * MIB);
    let figures = replay("- --place dry --passes 3", TRACE, 0);
    assert_eq!(figures["peak_live"], 64 * MIB);
    assert_eq!(per_step(&figures, "allocations"), [2, 2, 1, 1, 1, 1]);
    assert_eq!(per_step(&figures, "peak_live"), [56, 56, 64, 64, 64, 64].map(|mib| mib * MIB));
    let calls = per_step(&figures, "system_calls");
    assert!(calls[0] > 0 && calls[3..] == [0, 0, 0], "{calls:?}");
    let reserved = number(&figures["peak_reserved"]);
    assert!(reserved >= 64 * MIB);
    assert_eq!(per_step(&figures, "peak_reserved").into_iter().max(), Some(reserved));
}

#[test]
fn a_trace_that_does_not_fit_says_where() {
    for place in ["dry", "cpu"] {
        let figures = replay(&format!("- --place {place} --capacity 50MiB"), TRACE, 1);
        assert_eq!(figures["fits"], false);
        assert!(figures["reason"].as_str().unwrap().contains("step 1, block \"x\""), "{figures}");
        assert!(number(&figures["peak_reserved"]) <= 50 * MIB);
    }
}

#[test]
fn the_smallest_capacity_fits_and_a_granule_less_does_not() {
    let trace = "examples/resnet50-train-gpu.csv";
    let figures = replay(&format!("{trace} --smallest-capacity"), "", 0);
    let smallest = number(&figures["smallest_capacity"]);
    assert!(smallest >= number(&figures["peak_live"]));
    replay(&format!("{trace} --place dry --capacity {smallest}"), "", 0);
    replay(&format!("{trace} --place dry --capacity {}", smallest - 2 * MIB), "", 1);
}

#[test]
fn learning_closes_the_hole_that_a_pool_leaves() {
    let step = "alloc,a,200MiB\nalloc,b,100MiB\nfree,a\nalloc,c,300MiB\nfree,b\nfree,c\nstep\n";
    let trace = format!("op,id,size\n{}", step.repeat(5));
    let plain = replay("- --place dry", &trace, 0);
    assert!(number(&plain["steps"][4]["peak_reserved"]) > 500 * MIB);
    assert!(plain["steps"][4]["planned"].is_null());
    let learned = replay("- --place dry --learn", &trace, 0);
    assert!(number(&learned["steps"][4]["peak_reserved"]) <= 404 * MIB);
    for figures in [learned, replay("- --learn", &trace.replace("00MiB", "MiB"), 0)] {
        assert_eq!(figures["steps"][0]["planned"], 0.0);
        assert_eq!(figures["steps"][4]["planned"], 1.0);
        assert_eq!(figures["steps"][4]["system_calls"], 0);
    }
}

#[test]
fn on_the_cpu_both_sides_touch_every_page() {
    let figures = replay("-", TRACE, 0);
    for side in [&figures, &figures["system"]] {
        // The kernel's count of resident pages lags a little.
        assert!((50 * MIB..80 * MIB).contains(&number(&side["peak_resident"])), "{figures}");
        assert!(number(&side["page_faults"]) > 0);
        assert!(side["ns_per_pair"].is_f64());
    }
    assert_eq!(per_step(&figures, "system_calls")[1], 0);
    let text = run("replay -", TRACE).1;
    assert!(text.contains("in 2 steps; 56.00 MiB live") && text.contains("system allocator"));
}

#[test]
fn a_trace_beyond_the_machine_is_refused_before_any_page_is_touched() {
    let (status, _, message) = run("replay -", "op,id,size\nalloc,x,900TiB\n");
    assert!(status == 1 && message.contains("--place dry"), "{message}");
}

#[test]
fn a_trace_is_never_overwritten_with_its_plan_or_report() {
    let (folder, trace) = (tempfile::tempdir().unwrap(), "op,id,size\nalloc,x,64\nfree,x,\n");
    std::fs::write(folder.path().join("t.csv"), trace).unwrap();
    for command in ["plan t.csv -o t.csv", "report t.csv -o ./t.csv"] {
        let (status, _, message) = run_with(command, "", |c| c.current_dir(&folder));
        assert!(status == 2 && message.contains("is the input"), "{message}");
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("t.csv")).unwrap(), trace);
}

#[test]
fn a_saved_plan_is_told_from_a_csv_file() {
    let (status, _, message) = run("verify tests/stored/0.1/learned.plan", "");
    assert!(status == 2 && message.contains("a pool has saved"), "{message}");
}

#[test]
fn the_documented_trace_with_streams_replays() {
    let trace = snippet(include_str!("../docs/formats.md"), "csv trace");
    for place in ["dry", "cpu"] {
        assert_eq!(replay(&format!("- --place {place}"), trace, 0)["peak_live"], MIB + 4096);
    }
}

#[test]
fn the_documented_commands_succeed() {
    let folder = tempfile::tempdir().unwrap();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    std::os::unix::fs::symlink(examples, folder.path().join("examples")).unwrap();
    let first = snippet(include_str!("../README.md"), "sh start").lines().next().unwrap();
    let first = first.replace("cargo run --release --", "tensormem");
    let manual = snippet(include_str!("../docs/command-line.md"), "sh commands");
    for line in manual.lines().chain([first.as_str()]) {
        let arguments = line.strip_prefix("tensormem").unwrap().split('#').next().unwrap();
        let (status, _, message) = run_with(arguments, "", |c| c.current_dir(&folder));
        assert_eq!(status, 0, "{line}: {message}");
    }
}

#[test]
fn streams_replay_on_the_simulated_driver() {
    let driver = tempfile::tempdir().unwrap();
    let build = "cc -shared -fPIC -pthread -D_GNU_SOURCE -Iinclude -I../gpu_support *.c -o \"$0\"";
    let mut shell = Command::new("sh");
    shell.current_dir("c_tests/sim_cuda").args(["-c", build]);
    assert!(shell.arg(driver.path().join("libcuda.so.1")).status().unwrap().success());
    let trace = "op,id,size,stream\nalloc,a,40MiB,one\nuse,a,,two\nfree,a\nalloc,b,40MiB,two\n";
    let cases = [
        ("cuda:1", 0, "\"fits\":true"),
        ("pinned", 0, "\"fits\":true"),
        ("cuda:0", 1, "the device is only 32.00 MiB"),
        ("cuda:1 --capacity 32MiB", 1, "limit"),
    ];
    for (options, expected, text) in cases {
        let (status, json, message) =
            run_with(&format!("replay - --json --place {options}"), trace, |c| {
                c.env("LD_LIBRARY_PATH", driver.path()).env("SIMCUDA_CAPACITY", "32MiB,64MiB")
            });
        assert!(status == expected && json.contains(text), "{options}: {json}{message}");
    }
}

#[test]
fn empty_and_cut_off_traces_replay() {
    for options in ["", "--place dry", "--smallest-capacity"] {
        assert_eq!(replay(&format!("- {options}"), "op,id,size\n", 0)["ns_per_pair"], 0.0);
    }
    let (_, text, message) = run("replay - --place dry", "op,id,size\nalloc,a,64\nalloc,b,40");
    assert!(text.contains("64 B live") && message.contains("line 3 is left out"));
}

#[test]
fn wrong_calls_and_bad_files_end_with_status_2() {
    let cases = [
        ("replay - --place gpu", TRACE, "expected cpu, pinned, cuda:N or dry"),
        ("replay - --passes 0", TRACE, "--passes"),
        ("replay - --place cpu --smallest-capacity", TRACE, "needs --place dry"),
        ("replay - --place cuda:99", TRACE, "CUDA"),
        ("replay missing.csv", "", "missing.csv: No such file"),
        ("replay -", "op,id,size\nfree,a,\n", "line 2: id \"a\" was never allocated"),
        ("plan - --step 3", TRACE, "there is no step 3"),
        ("plan - --step 1", "id,lower,upper,size\n", "--step needs a trace"),
        ("report - -o - --learn", "id,lower,upper,size,offset\n", "need a trace"),
    ];
    for (arguments, input, cause) in cases {
        let (status, _, message) = run(arguments, input);
        assert!(status == 2 && message.contains(cause), "{arguments}: {message}");
    }
}

#[test]
fn the_plan_of_a_step_verifies() {
    let plan = run("plan - --step 2 -o -", TRACE).1;
    assert_eq!(plan, "id,lower,upper,size,offset\nx,0,1,41943040,0\n");
    assert_eq!(run("verify -", &plan).0, 0);
}

/// The data of a report. `scripts/test browser` tests what becomes of it.
fn report(input: &str) -> Value {
    let page = run("report - -o -", input).1;
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

#[test]
fn a_traces_report_places_its_blocks_apart_and_holds_no_markup() {
    let data = report(&TRACE.replace("weights", "</script>{script}"));
    assert_eq!(data["blocks"]["name"][0], "</script>{script}");
    assert_eq!(data["blocks"]["kind"].to_string(), "[2,0,0,0,2]");
    assert_eq!(data["reserved"]["times"].to_string(), "[0,1]");
    let mut plan = "id,lower,upper,size,offset\n".to_owned();
    for index in 0..4 {
        let cells = ["block", "start", "end", "size", "offset"].map(|c| &data["boxes"][c][index]);
        plan += &(cells.map(Value::to_string).join(",") + "\n");
    }
    assert!(run("verify - --capacity 64MiB", &plan).1.starts_with("valid: 4 buffers"));
    assert_eq!(report(&plan)["live"]["bytes"][1], 56 * MIB);
}
