//! Watches and samples in, records out. Also the trace's writer and reader.

mod awaiting;
mod etcd;
mod kinds;
mod observer;
mod recorder;
mod replay;
pub mod request;
mod samples;
mod trace;
mod trim;
mod watch;
mod workload;

pub use awaiting::{await_object, await_objects};
#[cfg(all(test, feature = "local"))]
pub use etcd::read_directly;
pub use kinds::{Kinds, KindsError, Served};
pub use observer::{Observer, OtherEndpoint, Target};
pub use recorder::Recorder;
pub use replay::{ReplayError, replay};
pub use trace::TraceWriter;
pub use watch::Feeds;
#[cfg(feature = "container")]
pub use workload::reroute;
pub use workload::{client_for, crypto};
