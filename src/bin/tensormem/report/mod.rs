//! `tensormem report`.

mod of_plan;
mod of_trace;
mod page;

use std::path::PathBuf;

use tensormem::{ByteSize, Error, ErrorKind, Result, plan};

use crate::replay::Setup;
use crate::traces::{self, Input};
use crate::{Exit, files};

/// A browser needs about a gigabyte for this many.
const MAX_BLOCKS: usize = 1_000_000;

/// Writes one HTML page that shows where the memory of a trace or a plan goes
#[derive(clap::Args)]
pub struct Args {
    /// A trace, an RMM log, or a plan
    #[arg(value_name = "TRACE.csv|PLAN.csv")]
    input: PathBuf,
    /// Where to write the page
    #[arg(short, long, value_name = "REPORT.html")]
    output: PathBuf,
    /// Replay a trace on a device of this size [default: unlimited]
    #[arg(long, value_name = "BYTES")]
    capacity: Option<ByteSize>,
    /// Replay a trace with learning
    #[arg(long)]
    learn: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    files::refuse_to_overwrite(&args.input, &args.output)?;
    let (mut page, exit) = match traces::read_or(&args.input, plan::csv::read_plan)? {
        Input::Trace(trace) => {
            check_size(trace.blocks().len())?;
            let capacity = args.capacity.map(|size| size.0 as usize);
            let setup = Setup { capacity, learn: args.learn, passes: 1 };
            (of_trace::page(&trace, setup)?, Exit::Success)
        }
        Input::Other(_) if args.capacity.is_some() || args.learn => {
            let message = "--capacity and --learn need a trace, and this is a plan";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Input::Other((buffers, offsets)) => {
            check_size(buffers.len())?;
            let page = of_plan::page(&buffers, &offsets)?;
            page.warnings.iter().for_each(|fault| files::note(format_args!("tensormem: {fault}")));
            let exit = if page.warnings.is_empty() { Exit::Success } else { Exit::Refuted };
            (page, exit)
        }
    };
    page.title = match args.input.file_name() {
        Some(name) if !files::is_standard(&args.input) => name.display().to_string(),
        _ => "Standard input".to_owned(),
    };
    files::write(&args.output, |out| page.write(out))?;
    Ok(exit)
}

fn check_size(blocks: usize) -> Result<()> {
    if blocks <= MAX_BLOCKS {
        return Ok(());
    }
    let message = format!("{blocks} blocks: a report shows at most {MAX_BLOCKS}");
    Err(Error::new(ErrorKind::InvalidArgument, message))
}
