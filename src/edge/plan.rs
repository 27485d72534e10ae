//! A configuration made ready to serve. A change builds a new plan and swaps it in; state lives in [`Services`].

use std::sync::Arc;

use super::cors::Cors;
use super::limit::{DenyGate, LimitGate};
use super::page::Pages;
use super::room::{RoomApi, RoomGate};
use super::select::Jwt;
use super::stock::{StockApi, StockGate};
use crate::config::route::RouteConfig;
use crate::config::{Config, ConfigError};
use crate::domain::NodeId;
use crate::limit::Limits;
use crate::room::Rooms;
use crate::stock::Sales;
use crate::upstream::{Upstream, Upstreams};

/// What outlives a change of configuration.
#[derive(Clone)]
pub struct Services {
    pub node: NodeId,
    pub limits: Arc<Limits>,
    pub rooms: Arc<Rooms>,
    pub sales: Arc<Sales>,
    pub upstreams: Arc<Upstreams>,
}

pub struct Plan {
    pub config: Arc<Config>,
    pub pages: Pages,
    pub jwt: Option<Jwt>,
    pub cors: Cors,
    pub deny: DenyGate,
    pub room_api: RoomApi,
    pub stock_api: StockApi,
    pub routes: Vec<Route>,
}

pub struct Route {
    pub config: RouteConfig,
    pub limits: LimitGate,
    pub room: Option<RoomGate>,
    pub stock: Option<StockGate>,
    /// `None` on a route with `respond`.
    pub upstream: Option<Arc<Upstream>>,
}

impl Plan {
    /// Runs on the control runtime, after each service's `apply`.
    pub fn build(
        config: Arc<Config>,
        services: &Services,
        previous: Option<&Plan>,
    ) -> Result<Self, ConfigError> {
        let pages = Pages::load(&config)?;
        let jwt = Jwt::load(&config)?;
        if let Some(jwt) = &jwt {
            jwt.start(previous.and_then(|plan| plan.jwt.as_ref()));
        }
        let routes = config.routes.iter().map(|route| Route {
            config: route.clone(),
            limits: LimitGate::new(&route.limits, &config, services),
            room: RoomGate::new(route, &config, services),
            stock: StockGate::new(route, &config, services),
            upstream: route.upstream.as_ref().and_then(|name| services.upstreams.get(name)),
        });
        Ok(Self {
            pages,
            jwt,
            cors: Cors::new(&config),
            deny: DenyGate::new(&config, services),
            room_api: RoomApi::new(&config, services),
            stock_api: StockApi::new(&config, services),
            routes: routes.collect(),
            config,
        })
    }
}
