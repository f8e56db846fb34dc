//! `tensormem plan`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tensormem::plan::{self, Buffer, Control, Options, Plan, Planner, Verdict};
use tensormem::{ByteSize, Error, ErrorKind, Result};

use crate::traces::{self, Input};
use crate::{Exit, files};

/// Gives each buffer an offset in one arena, as small as possible
#[derive(clap::Args)]
pub struct Args {
    /// CSV with the columns id,lower,upper,size; or a trace
    #[arg(value_name = "BUFFERS.csv")]
    input: PathBuf,
    /// The step of a trace to plan, from 1 [default: the one with the most live bytes]
    #[arg(long, value_name = "N")]
    step: Option<usize>,
    /// Write the plan here, if it fits
    #[arg(short, long, value_name = "PLAN.csv")]
    output: Option<PathBuf>,
    /// Search, Bump, FirstFit or WIC
    #[arg(long, value_name = "NAME", default_value_t)]
    planner: Planner,
    /// The arena must fit in this; the search stops when it does
    #[arg(long, value_name = "BYTES")]
    capacity: Option<ByteSize>,
    /// Stop at an arena this small [default: the capacity]
    #[arg(long, value_name = "BYTES")]
    good_enough: Option<ByteSize>,
    /// The alignment of buffers that state none [default: 1]
    #[arg(long, value_name = "BYTES")]
    alignment: Option<ByteSize>,
    /// Search for this long, unless the answer comes sooner
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// Work to spend, in units of about a millisecond; gives the same plan on every machine
    #[arg(long, value_name = "UNITS")]
    effort: Option<u64>,
    /// Threads that search
    #[arg(long, value_name = "N", default_value_t = 1)]
    threads: usize,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds.and_then(|s| Duration::try_from_secs_f64(s).ok()).ok_or("expected seconds, such as 2.5")
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut buffers = match traces::read_or(&args.input, plan::csv::read_buffers)? {
        Input::Trace(trace) => {
            args.output
                .iter()
                .try_for_each(|path| files::refuse_to_overwrite(&args.input, path))?;
            traces::step_buffers(&trace, args.step)?
        }
        Input::Other(buffers) if args.step.is_none() => buffers,
        Input::Other(_) => {
            return Err(Error::new(ErrorKind::InvalidArgument, "--step needs a trace"));
        }
    };
    if !buffers.is_empty() && buffers.iter().all(|buffer| buffer.offset.is_some()) {
        files::note("tensormem: every offset is fixed; call that column hint to plan anew");
    }
    if let Some(ByteSize(alignment)) = args.alignment {
        // Set on the buffers, so that the plan's file records it for `verify`.
        let is_free = |b: &&mut Buffer| b.alignment == 0 && b.alias.is_none() && b.offset.is_none();
        buffers.iter_mut().filter(is_free).for_each(|buffer| buffer.alignment = alignment);
    }
    let started = Instant::now();
    let plan = plan_with_bar(&buffers, &args.options())?;
    let elapsed = started.elapsed();
    if let (Some(path), Ok(())) = (&args.output, plan.fits()) {
        files::write(path, |out| plan::csv::write_plan(out, &buffers, &plan.offsets))?;
    }
    let summary = summarize(args, &plan, elapsed);
    if args.output.as_deref().is_some_and(files::is_standard) {
        files::note(summary);
    } else {
        files::print(summary)?;
    }
    match plan.fits() {
        Err(shortfall) if plan.verdict == Verdict::Undecided => {
            files::note(format_args!("tensormem: {shortfall}"));
            Ok(Exit::Undecided)
        }
        outcome => outcome.map(|()| Exit::Success),
    }
}

impl Args {
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.planner = self.planner;
        options.capacity = self.capacity.map(|size| size.0);
        options.good_enough = self.good_enough.map(|size| size.0);
        options.effort = self.effort;
        options.time_limit = self.time_limit;
        options.threads = self.threads;
        options
    }
}

/// The bar shows only if standard error is a terminal.
fn plan_with_bar(buffers: &[Buffer], options: &Options) -> Result<Plan> {
    let style = ProgressStyle::with_template("{bar:30} {elapsed:>3} {msg}");
    let bar = ProgressBar::new(1000).with_style(style.expect("the template is valid"));
    let plan = plan::plan_with_progress(buffers, options, |progress| {
        if let Some(arena) = progress.arena {
            bar.set_message(format!("{}{}", ByteSize(arena), excess(arena, progress.lower_bound)));
        }
        bar.set_position((progress.fraction * 1000.0) as u64);
        Control::Continue
    });
    bar.finish_and_clear();
    plan
}

fn excess(arena: u64, lower_bound: u64) -> String {
    match arena.saturating_sub(lower_bound) as f64 * 100.0 / lower_bound.max(1) as f64 {
        0.0 => String::new(),
        ..0.01 => ", under 0.01% above the bound".to_owned(),
        percent => format!(", {percent:.2}% above the bound"),
    }
}

fn summarize(args: &Args, plan: &Plan, elapsed: Duration) -> String {
    let Plan { arena, lower_bound, .. } = *plan;
    let (verdict, in_words) = match plan.verdict {
        Verdict::Optimal => ("optimal", "proven optimal"),
        Verdict::Fits if args.capacity.is_some() => ("fits", "fits the capacity"),
        Verdict::Fits => ("fits", "valid; a smaller plan may exist"),
        Verdict::DoesNotFit => ("does_not_fit", "proven not to fit"),
        _ => ("undecided", "undecided"),
    };
    if args.json {
        let summary = json!({
            "buffers": plan.offsets.len(),
            "planner": args.planner.name(),
            "arena": arena,
            "lower_bound": lower_bound,
            "capacity": args.capacity.map(|size| size.0),
            "verdict": verdict,
            "reason": plan.fits().err().map(|shortfall| shortfall.to_string()),
            "seconds": elapsed.as_secs_f64(),
        });
        return summary.to_string();
    }
    let lines = [
        format!("buffers      {}", plan.offsets.len()),
        format!("arena        {arena} ({}){}", ByteSize(arena), excess(arena, lower_bound)),
        format!("lower bound  {lower_bound} ({})", ByteSize(lower_bound)),
        format!("verdict      {in_words}"),
    ];
    lines.join("\n")
}
