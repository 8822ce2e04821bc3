//! The only way to a port's router. It takes no route without a policy, so none is open by oversight.

use std::convert::Infallible;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{BoxError, Extension, Router};
use bytes::Bytes;
use tower::ServiceExt;

use crate::refusal::Refusal;

/// A policy says who may use a route. `S` is the state of the port's handlers.
pub trait Policy<S> {
    /// Wraps the handler in the checks that a request must pass.
    fn guard(self, handler: MethodRouter<S>, state: &S) -> MethodRouter<S>;
}

/// Anyone who reaches the port may use the route, which must change nothing and show no secret.
#[derive(Clone, Copy)]
pub struct Open;

impl<S> Policy<S> for Open {
    fn guard(self, handler: MethodRouter<S>, _: &S) -> MethodRouter<S> {
        handler
    }
}

pub struct Routes<S, P>(Vec<(&'static str, P, MethodRouter<S>)>);

impl<S: Clone + Send + Sync + 'static, P: Policy<S>> Routes<S, P> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn route(mut self, path: &'static str, policy: P, handler: MethodRouter<S>) -> Self {
        self.0.push((path, policy, handler));
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn into_router(self, state: S) -> PortRouter {
        let mut router = Router::new();
        for (path, policy, handler) in self.0 {
            router = router.route(path, policy.guard(handler, &state));
        }
        PortRouter(router.with_state(state))
    }
}

/// What an `Endpoint` answers with. Whatever is added to it later can only refuse, and so needs no policy.
#[derive(Clone)]
pub struct PortRouter(Router);

/// A closure that says why a request is not served.
pub trait Refuse<T>: Fn(&Request) -> T + Clone + Send + Sync + 'static {}

impl<T, F: Fn(&Request) -> T + Clone + Send + Sync + 'static> Refuse<T> for F {}

impl PortRouter {
    pub fn on_unknown_path<R: IntoResponse + Send + 'static>(self, refuse: impl Refuse<R>) -> Self {
        Self(self.0.fallback(move |request: Request| std::future::ready(refuse(&request))))
    }

    pub fn on_wrong_method<R: IntoResponse + Send + 'static>(self, refuse: impl Refuse<R>) -> Self {
        Self(self.0.method_not_allowed_fallback(move |request: Request| std::future::ready(refuse(&request))))
    }

    /// A request that `refuse` turns away reaches no route, and no policy.
    pub fn before_routing(self, refuse: impl Refuse<Option<Refusal>>) -> Self {
        Self(self.0.layer(from_fn(move |request: Request, next: Next| {
            let refusal = refuse(&request);
            async move {
                match refusal {
                    Some(refusal) => refusal.into_response(),
                    None => next.run(request).await,
                }
            }
        })))
    }

    /// Every request gets `value` as an extension.
    pub fn with_extension(self, value: impl Clone + Send + Sync + 'static) -> Self {
        Self(self.0.layer(Extension(value)))
    }

    pub fn answer<B>(&self, request: Request<B>) -> impl Future<Output = Result<Response, Infallible>> + use<B>
    where
        B: HttpBody<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        self.0.clone().oneshot(request)
    }
}
