//! A request's whole way, top to bottom.

use super::plan::Route;
use super::{Response, Stop, Visit, forward, refuse};
use crate::domain::{Code, Refusal};

pub async fn answer<'p>(visit: &mut Visit<'p>) -> Response {
    let plan = visit.plan;
    let outcome = way(visit).await;
    let ours = outcome.is_err() || visit.route.is_none();
    let mut response = outcome.unwrap_or_else(|stop| refuse::respond(stop, visit));
    super::room::finish(visit, &mut response);
    plan.cors.finish(visit, &mut response, ours);
    response.headers_mut().extend(std::mem::take(&mut visit.to_client));
    response
}

async fn way<'p>(visit: &mut Visit<'p>) -> Result<Response, Stop> {
    let plan = visit.plan;
    plan.deny.check(visit).await?;
    let Some(route): Option<&'p Route> = visit.route else {
        plan.cors.preflight(visit)?;
        return own_path(visit).await;
    };
    if let Some(room) = &route.room {
        plan.cors.preflight(visit)?;
        room.identify(visit).await?;
    }
    let permit = route.limits.check(visit).await?;
    if let Some(room) = &route.room {
        room.admit(visit).await?;
    }
    let claim = match &route.stock {
        Some(stock) => Some(stock.reserve(visit).await?),
        None => None,
    };
    let started = std::time::Instant::now();
    let mut answer = forward::send(route, visit).await;
    if let Some(room) = &route.room {
        room.observe(
            started.elapsed(),
            !answer.as_ref().is_ok_and(|answer| !answer.status().is_server_error()),
        );
    }
    if let Some(claim) = claim {
        claim.settle(visit, &mut answer).await?;
    }
    let mut response = answer.map_err(Refusal::from)?;
    permit.last_through(response.body_mut());
    Ok(response)
}

/// Paths under /_anteroom/.
async fn own_path(visit: &mut Visit<'_>) -> Result<Response, Stop> {
    let plan = visit.plan;
    let path = visit.path.clone();
    let mut segments = path.splitn(4, '/').skip(2);
    match (segments.next().unwrap_or_default(), segments.next().unwrap_or_default()) {
        ("rooms", rest) => plan.room_api.answer(rest, visit).await,
        ("sales", sale) => plan.stock_api.sale(sale, visit).await,
        ("orders", id) => plan.stock_api.order(id, visit).await,
        _ => plan
            .pages
            .asset(path.get("/_anteroom/".len()..).unwrap_or_default(), visit)
            .ok_or_else(|| Refusal::new(Code::NoRoute, "No route matches.").into()),
    }
}
