//! Rows about lanes on three agents. Broker, agents and responders are processes on this machine.

#[path = "../../tests/runtime/hosts/broker.rs"]
#[expect(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing)]
mod broker;
#[path = "../../tests/runtime/hosts/proxy.rs"]
#[expect(clippy::unwrap_used)]
mod proxy;

use super::footprint::total;
use crate::bench::{Bench, ROUND};
use crate::error::{Absent, Result};
use crate::measure::{Contender, Round, interleave, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::peer::{self, Data, Peer};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use broker::Broker;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tercet::{Caps, Policy, Runtime};

const NAMES: [&str; 3] = ["a", "b", "c"];
/// Makes this program an agent or a responder, with the broker's address and a name as arguments.
pub const ROLE_VARIABLE: &str = "TERCET_BENCH_ROLE";
/// About the size of a launch's request, and of its ballot.
const MESSAGE: [u8; 200] = [7; 200];

fn single_threaded() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// Acts as an agent or a responder. Prints a line once it is ready, and runs until it is killed.
pub fn run_role(role: &str) -> Result<()> {
    let (url, name) = std::env::args().nth(1).zip(std::env::args().nth(2)).ok_or("no arguments")?;
    if role == "agent" {
        let builder = Runtime::builder().devices("native").stateless().nats(&url);
        let _agent = builder.agent(&name, Caps::default())?;
        println!();
        return Ok(std::io::stdin().read(&mut [0]).map(drop)?);
    }
    single_threaded()?.block_on(async {
        let client = async_nats::connect(url).await?;
        let mut requests = client.subscribe(name).await?;
        client.flush().await?;
        println!();
        while let Some(request) = requests.next().await {
            // A piece of an upload is only acknowledged.
            let reply = request.payload.slice(..request.payload.len().min(MESSAGE.len()));
            client.publish(request.reply.ok_or("it was no request")?, reply).await?;
        }
        Ok(())
    })
}

/// Three copies of this program in one role, which end when this is dropped.
struct ThreeProcesses(Vec<Child>);

impl ThreeProcesses {
    fn start(role: &str, broker: &Broker) -> Result<Self> {
        let mut processes = Self(Vec::new());
        for name in NAMES {
            let mut command = Command::new(std::env::current_exe()?);
            command.env(ROLE_VARIABLE, role).args([&broker.url(), name]);
            let child =
                processes.0.push_mut(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
            BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).read_line(&mut String::new())?;
        }
        Ok(processes)
    }
}

impl Drop for ThreeProcesses {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

fn agents() -> Result<(ThreeProcesses, Broker)> {
    let found = Command::new("nats-server").arg("--version").output();
    found.map_err(|why| Absent(format!("nats-server: {why}")))?;
    let broker = Broker::on_loopback();
    Ok((ThreeProcesses::start("agent", &broker)?, broker))
}

fn client(url: &str, policy: &str) -> Result<Runtime> {
    let policy = Policy::from_toml(&format!("nats.agents = {NAMES:?}\n{policy}"))?;
    Ok(Runtime::builder().policy(policy).nats(url).stateless().open()?)
}

/// A request to each of three responders at once, and their replies.
struct PlainRequests(async_nats::Client, tokio::runtime::Runtime);

impl Contender for PlainRequests {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let Self(client, runtime) = self;
        let ask = |name| client.request(name, MESSAGE.as_slice().into());
        let [a, b, c] = NAMES;
        let operate = async || match tokio::try_join!(ask(a), ask(b), ask(c))? {
            (a, b, c) if a.payload == b.payload && b.payload == c.payload => Ok(()),
            _ => Err("the replies differ".into()),
        };
        Round::of(length, || timed(|| runtime.block_on(operate())))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn launch(bench: &mut Bench, work: Work) -> Result<()> {
    let (_agents, broker) = agents()?;
    let (_responders, runtime) = (ThreeProcesses::start("responder", &broker)?, single_threaded()?);
    let plain = PlainRequests(runtime.block_on(async_nats::connect(broker.url()))?, runtime);
    let loaded = TercetWork::new(&client(&broker.url(), "")?, Backend::Native, work)?;
    let mut contenders: Vec<(Box<dyn Contender>, _)> =
        vec![(Box::new(loaded), ROUND), (Box::new(plain), ROUND)];
    let data = Data::new(work)?;
    // Not shared with other rows, since its processes would go on using the cores.
    let ray = peer::Process::start(peer::RAY, bench.folder.path());
    let ray = ray.and_then(|process| Peer::open(process, "three", &data));
    let absence = ray.map(|ray| contenders.push((Box::new(ray), 5 * ROUND)));
    let figures = interleave(&mut contenders, bench.times(21))?;
    let (own, others) = figures.split_first().ok_or("no figures")?;
    let peers =
        [("NATS, 3 requests", Target::AtMost(2.0)), ("Ray, 3 and compare", Target::Faster(2.0))];
    for (figure, (peer, target)) in others.iter().zip(peers) {
        let line = Line::new("three agents", Unit::Seconds, *own);
        bench.report(line.against(peer, *figure).target(target));
    }
    absence
}

pub fn in_flight(bench: &mut Bench, work: Work) -> Result<()> {
    let (_agents, broker) = agents()?;
    super::concurrency::in_flight(bench, &client(&broker.url(), "")?, work, Target::Faster(4.0))
}

/// All that crosses the client's connection, in both directions, for one launch.
pub fn wire(bench: &mut Bench, small: usize, large: usize) -> Result<()> {
    let (_agents, broker) = agents()?;
    let proxy = proxy::Proxy::to(&broker.address);
    // Heartbeats cost by the second, and would be counted against the slower launch.
    let runtime = client(&proxy.url, "nats.silence = '5m'")?;
    let per_launch = |bytes| -> Result<f64> {
        let (mut loaded, mut outcome) =
            (TercetWork::new(&runtime, Backend::Native, Work::new(Task::Saxpy, bytes))?, Ok(()));
        let mut launch = |_| loaded.run_routine().and_then(|()| loaded.settle());
        // The first brings the buffers to the lanes.
        launch(0)?;
        let crossed = proxy.bytes_during(|| outcome = (0..20).try_for_each(launch));
        outcome.and_then(|()| loaded.finish()).map(|()| crossed as f64 / 20.0)
    };
    let (small, large) = (per_launch(small)?, per_launch(large)?);
    let line = Line::new("64 MiB buffers", Unit::Bytes, large).against("4 KiB buffers", small);
    bench.report(line.target(Target::AtMost(1.1)));
    Ok(())
}

pub fn upload(bench: &mut Bench, bytes: usize) -> Result<()> {
    bench.end_runtimes();
    let (agents, broker) = agents()?;
    let runtime = client(&broker.url(), "")?;
    // A launch, so that the upload has lanes to go to.
    TercetWork::new(&runtime, Backend::Native, Work::new(Task::Saxpy, 4))?.round(Duration::ZERO)?;
    let (mut values, mut kept) = (vec![0u8; bytes], None);
    fastrand::Rng::with_seed(1).fill(&mut values);
    let peak = |pid| {
        total(&[pid], "status", |status| {
            let kib: f64 =
                status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
            Some(kib * 1024.0)
        })
    };
    // This starts the peak afresh.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = peak(std::process::id())?;
    let seconds = timed(|| {
        kept = Some(runtime.upload(&values)?);
        Ok(runtime.settle()?)
    })?;
    let growth = peak(std::process::id())? - before;
    let peaks = agents.0.iter().map(|agent| peak(agent.id())).collect::<Result<Vec<_>>>()?;
    let line = Line::new("the client's growth", Unit::Bytes, growth);
    bench.report(line.against("one host copy", bytes as f64).target(Target::AtMost(1.1)));
    bench.report(Line::new(
        "an agent, less its lane",
        Unit::Bytes,
        peaks.into_iter().fold(0.0, f64::max),
    ));
    let line = Line::new("to each of three", Unit::BytesPerSecond, bytes as f64 / seconds);
    let plain = bytes as f64 / plain_upload(&broker, values.into())?;
    bench.report(line.against("the bare broker", plain).target(Target::AtLeast(0.7)));
    Ok(())
}

/// The seconds that it takes to send the bytes to each of three responders, in Tercet's pieces and
/// with its window, unchecked and unencrypted.
fn plain_upload(broker: &Broker, bytes: bytes::Bytes) -> Result<f64> {
    let (_responders, runtime) = (ThreeProcesses::start("responder", broker)?, single_threaded()?);
    let client = runtime.block_on(async_nats::connect(broker.url()))?;
    let send = |name| {
        let pieces = bytes.chunks(256 << 10).map(|piece| bytes.slice_ref(piece));
        let client = &client;
        let requests = stream::iter(pieces.map(move |piece| client.request(name, piece)));
        requests.buffered(16).try_for_each(async |_| Ok(()))
    };
    let [a, b, c] = NAMES;
    timed(|| Ok(runtime.block_on(async { tokio::try_join!(send(a), send(b), send(c)) })?))
}
