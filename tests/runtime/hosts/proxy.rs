//! A TCP proxy in front of a broker, which counts bytes and can stall, slow or damage the traffic.
//! The command's tests and the benchmark use this file too.
#![allow(dead_code, reason = "each of its users needs another part")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Default)]
pub struct State {
    /// Bytes in both directions.
    pub bytes: AtomicU64,
    /// Nothing is forwarded, and the connections stay open.
    pub is_stalled: AtomicBool,
    /// If not 0, each connection carries this many bytes a second.
    pub rate: AtomicU64,
    /// Messages are lost, damaged, doubled, and sent again much later.
    pub is_faulty: AtomicBool,
    /// How many messages that has happened to.
    pub spoiled: AtomicU64,
}

pub struct Proxy {
    pub url: String,
    state: Arc<State>,
}

impl std::ops::Deref for Proxy {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Proxy {
    pub fn to(address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("nats://{}", listener.local_addr().unwrap());
        let (state, address) = (Arc::<State>::default(), address.to_owned());
        let proxy = Self { url, state: Arc::clone(&state) };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&address) else { continue };
                for (seed, (from, to)) in (1..).zip([(&near, &far), (&far, &near)]) {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let state = Arc::clone(&state);
                    std::thread::spawn(move || {
                        _ = forward(&from, &to, &state, seed);
                        _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        proxy
    }

    /// The bytes that cross while `work` is done.
    pub fn bytes_during(&self, work: impl FnOnce()) -> u64 {
        let before = self.bytes.load(Relaxed);
        work();
        self.bytes.load(Relaxed) - before
    }
}

/// Passes on one command of the NATS protocol at a time.
fn forward(from: &TcpStream, mut to: &TcpStream, state: &State, seed: u64) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (mut from, mut random) = (BufReader::new(from), fastrand::Rng::with_seed(seed));
    let mut old = Vec::<Vec<u8>>::new();
    loop {
        let mut line = String::new();
        if from.read_line(&mut line)? == 0 {
            return Ok(());
        }
        let is_message = line.starts_with("PUB ") || line.starts_with("MSG ");
        let len = line.split_whitespace().next_back().and_then(|len| len.parse::<u64>().ok());
        let mut command = line.into_bytes();
        if is_message {
            from.by_ref().take(len.unwrap() + 2).read_to_end(&mut command)?;
        }
        while state.is_stalled.load(Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let micros = (command.len() as u64 * 1_000_000).checked_div(state.rate.load(Relaxed));
        micros.into_iter().for_each(|it| std::thread::sleep(std::time::Duration::from_micros(it)));
        state.bytes.fetch_add(command.len() as u64, Relaxed);
        let fate = if is_message && state.is_faulty.load(Relaxed) { random.u8(..40) } else { 99 };
        state.spoiled.fetch_add(u64::from(fate < 14), Relaxed);
        match fate {
            0 => continue,
            1 => *command.iter_mut().nth_back(2).unwrap() ^= 1,
            2..6 => to.write_all(&command)?,
            6..10 => old.push(command.clone()),
            10..14 => to.write_all(random.choice(&old).map_or(&[], |old| old))?,
            _ => {}
        }
        to.write_all(&command)?;
    }
}
