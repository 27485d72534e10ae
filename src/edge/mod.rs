//! A request's way through the gateway. `pipeline` shows all of it.

mod cors;
mod forward;
mod limit;
mod page;
mod pipeline;
mod plan;
mod refuse;
mod room;
mod select;
mod stock;
mod visit;

pub use plan::{Plan, Services};
pub use refuse::Stop;
pub use visit::Visit;

use crate::upstream::Body;

type Response = http::Response<Body>;
