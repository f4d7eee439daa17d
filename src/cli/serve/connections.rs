//! Accepts connections, and closes those that stay silent. axum's own loop has no timer for that.

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use std::pin::pin;
use std::time::Duration;
use tokio::net::TcpListener;

/// Returns once `stop` has come and the requests then running have ended.
pub async fn serve(mut listener: TcpListener, routes: Router, idle_timeout: Duration, stop: impl Future<Output = ()>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle_timeout);
    let shutdown = GracefulShutdown::new();
    let mut stop = pin!(stop);
    loop {
        // axum's `accept` waits and tries again when the process is out of descriptors.
        let (socket, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut stop => break,
        };
        // Tokens are small writes, which Nagle's algorithm would hold back.
        _ = socket.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes.clone()));
        tokio::spawn(shutdown.watch(connection));
    }
    drop(listener);
    shutdown.shutdown().await;
}
