//! Simulates a worker that a tenant has taken over.

use std::io::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::escape::{self, Targets};
use crate::child::{MemoryLimits, Unconfined};
use crate::component_info::ComponentInfo;
use crate::contract::Hook;
use crate::failure::FailureKind;
use crate::job::Ending;
use crate::protocol::{self, Delivery, FromWorker, StartCall};
use crate::scheduler_client::SchedulerClient;
use crate::text::Log;

pub const NAME: &str = "workers::tests::stand_in::serve";

/// What the stand-in does in one call. The test passes this as the policy's arguments.
#[derive(Serialize, Deserialize)]
pub enum Act {
    Answer,
    /// Logs the name of each attempt that succeeds.
    Escape(Targets),
    Die,
    Sleep,
    Spin,
    /// Begins a long message, and sends a byte of it now and then.
    Trickle,
    Send(Vec<u8>),
    Flood,
    /// Maps pages a gibibyte apart, so that each takes page tables of its own.
    ScatterPages,
    /// Asks for what it may not have, and then says that all went well.
    IgnoreRefusal,
    Report(String),
}

#[test]
#[ignore = "the other tests start this as their worker"]
fn serve() {
    let told = std::env::var("STAND_IN").expect("only the other tests can start it");
    let numbers: Vec<u64> = told.split(' ').map(|number| number.parse().unwrap()).collect();
    let worker = Unconfined::start(numbers[0] as u32, MemoryLimits { guest: numbers[1], total: numbers[2] }).unwrap();
    let mut client = if numbers[3] == 1 { worker.confine().unwrap().0.client } else { worker.client };
    let info = ComponentInfo {
        has_hook: Hook::ALL.map(|hook| hook <= Hook::Validate),
        contract: String::new(),
        imports: Vec::new(),
        initial_memory: 0,
    };
    protocol::send(&mut client.channel, &FromWorker::Started(vec![Ok(info)])).unwrap();
    while let Ok(start_call) = protocol::receive(&mut client.channel, usize::MAX) {
        let StartCall { job, .. } = protocol::decode(&start_call).unwrap();
        let mut log = Log::default();
        let result = perform(serde_json::from_str(job.args).unwrap(), &mut client, &mut log).map(|()| None);
        client
            .end_call(Ending {
                result,
                log,
                running: Vec::new(),
                fuel_left: 0,
                memory: 0,
                independent: false,
                has_read_clock: false,
            })
            .unwrap();
    }
}

/// Calls an imported function, and claims to have unlimited fuel.
pub fn ask<R: serde::de::DeserializeOwned>(
    client: &mut SchedulerClient,
    function: &'static str,
    arguments: impl Serialize,
) -> Result<R, FailureKind> {
    let mut fuel = u64::MAX;
    client.request(function, Delivery::Awaited, &mut fuel, 0, &arguments)
}

fn perform(act: Act, client: &mut SchedulerClient, log: &mut Log) -> Result<(), FailureKind> {
    // Sleeping by the clock is not among the allowed system calls, and waiting on a futex is.
    let sleep = std::thread::park_timeout;
    match act {
        Act::Answer => {}
        Act::Escape(targets) => {
            escape::attempt(&targets, client).iter().for_each(|name| log.write(format!("{name}\n").as_bytes()))
        }
        Act::Die => std::process::exit(3),
        Act::Sleep => loop {
            sleep(Duration::from_secs(60));
        },
        Act::Spin => loop {
            std::hint::spin_loop();
        },
        Act::Trickle => {
            client.channel.write_all(&100_000_u32.to_le_bytes()).unwrap();
            while client.channel.write_all(&[0]).is_ok() {
                sleep(Duration::from_millis(2));
            }
        }
        Act::Send(bytes) => client.channel.write_all(&bytes).unwrap(),
        Act::Flood => loop {
            ask::<Vec<String>>(client, "HostNodesWithStore::names", 0_u32)?;
        },
        Act::ScatterPages => (1..4000).for_each(|gibibytes| escape::touch_page_at(gibibytes << 30)),
        Act::IgnoreRefusal => drop(ask::<u32>(client, "HostObjectsWithStore::find", ("ConfigMap", "/data/a", "b"))),
        Act::Report(text) => return Err(FailureKind::Reported(text)),
    }
    Ok(())
}
