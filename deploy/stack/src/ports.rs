use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::Mutex;

/// Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
const PORTS: Range<u16> = 10_000..25_000;
const BLOCK_SIZE: u16 = 100;

/// Ports that belong to this process for as long as it listens on the one before them.
struct Block {
    _claim: TcpListener,
    unused: Range<u16>,
}

static BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// A loopback port that is free, and that no other call returns, in this process or a concurrent one.
pub fn free_port() -> u16 {
    let mut blocks = BLOCKS.lock().expect("ports ran out");
    loop {
        let newest = blocks.last_mut();
        match newest.and_then(|block| block.unused.find(|&port| bind(port).is_some())) {
            Some(port) => return port,
            None => blocks.push(claim_block().expect("ports ran out")),
        }
    }
}

fn claim_block() -> Option<Block> {
    PORTS
        .step_by(BLOCK_SIZE.into())
        .find_map(|first| Some(Block { _claim: bind(first)?, unused: first + 1..first + BLOCK_SIZE }))
}

fn bind(port: u16) -> Option<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()
}
