//! Decides when ops run, and how. A program's ops wait in a queue until something is read, because only then is
//! it known which of their outputs anyone can see. A model's are recorded once. Both are planned in the same way.

mod batch;
mod execute;
mod listing;
mod places;
mod plan;
mod profile;
mod queue;
mod recorder;
mod rewrite;
mod runner;
mod scheduler;

pub use profile::{Profile, Step};
pub use recorder::{Recorder, Recording};
pub use rewrite::Counters;
pub use runner::{Deferral, Engine};
pub use scheduler::{Scheduler, give_up_when};
