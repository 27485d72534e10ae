//! A TCP relay in front of one Redis server that loses replies on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Server;

pub struct Relay {
    port: u16,
    plan: Arc<Plan>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Plan {
    /// The text to look for in commands, and how many more replies to lose.
    wanted: Mutex<(String, usize)>,
    lost: AtomicUsize,
}

impl Relay {
    pub async fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), server.port());
        let plan = Arc::<Plan>::default();
        let shared = plan.clone();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target, shared.clone()));
            }
        });
        Self { port, plan, task }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// A `[redis]` section that leads through the relay.
    pub fn config(&self) -> String {
        format!("[redis]\nurl = {:?}\n{}", self.url(), super::PATIENT)
    }

    /// The next `count` commands that contain `text` reach Redis, and their connections close unanswered.
    pub fn lose_replies(&self, text: &str, count: usize) {
        *self.plan.wanted.lock() = (text.to_owned(), count);
    }

    pub fn replies_lost(&self) -> usize {
        self.plan.lost.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Plan {
    fn claims(&self, commands: &[u8]) -> bool {
        let (text, left) = &mut *self.wanted.lock();
        let claimed = *left > 0 && String::from_utf8_lossy(commands).contains(text.as_str());
        *left -= usize::from(claimed);
        claimed
    }
}

async fn carry(mut client: TcpStream, target: u16, plan: Arc<Plan>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut commands, mut replies) = (vec![0; 65_536], vec![0; 65_536]);
    let mut doomed = false;
    loop {
        tokio::select! {
            read = client.read(&mut commands) => {
                let commands = &commands[..read?];
                if commands.is_empty() {
                    return Ok(());
                }
                doomed = doomed || plan.claims(commands);
                server.write_all(commands).await?;
            }
            read = server.read(&mut replies) => {
                let replies = &replies[..read?];
                // After NOSCRIPT the script has yet to run, so the reply to lose is the next one.
                if replies.is_empty() || (doomed && !replies.starts_with(b"-NOSCRIPT")) {
                    plan.lost.fetch_add(usize::from(doomed), SeqCst);
                    return Ok(());
                }
                client.write_all(replies).await?;
            }
        }
    }
}
