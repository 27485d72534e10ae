//! An accepted WebSocket: bytes both ways, until one side ends or both fall silent.

use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::time::{sleep, timeout};

use super::socket::Watched;

pub async fn run(mut client: Watched, backend: OnUpgrade, idle_timeout: Duration) {
    let Ok(Ok(backend)) = timeout(idle_timeout, backend).await else { return };
    let (mut backend, activity) = (TokioIo::new(backend), client.activity.clone());
    let silence = async {
        while activity.read.take() | activity.wrote.take() {
            sleep(idle_timeout).await;
        }
    };
    tokio::select! {
        _ = copy_bidirectional(&mut client, &mut backend) => {}
        () = silence => {}
    }
}
