//! A real Redis server on an address of its own.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
};

use redis::FromRedisValue;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::{own_host, wait_until};

/// Killed when dropped. It saves nothing.
pub(crate) struct Redis {
    child: Child,
    pub(crate) address: SocketAddr,
    flags: String,
    directory: TempDir,
}

impl Redis {
    pub(crate) fn start(flags: &str) -> Self {
        Self::start_on(own_host(), flags)
    }

    pub(crate) fn start_on(host: Ipv4Addr, flags: &str) -> Self {
        let address = (host, free_port(host)).into();
        let directory = TempDir::new().unwrap();
        let redis = Self {
            child: spawn(address, flags, &directory),
            address,
            flags: flags.to_owned(),
            directory,
        };
        redis.wait();
        redis
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub(crate) fn run<T: FromRedisValue>(&self, command: &str) -> T {
        self.run_with(command, None)
    }

    /// The command's last argument is these bytes.
    pub(crate) fn run_with<T: FromRedisValue>(&self, command: &str, bytes: Option<&[u8]>) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        let words: Vec<_> = command.split(' ').collect();
        redis::cmd(words[0]).arg(&words[1..]).arg(bytes).query(&mut connection).unwrap()
    }

    /// In order.
    pub(crate) fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.run(&format!("KEYS {pattern}"));
        keys.sort();
        keys
    }

    pub(crate) fn dump(&self) -> Vec<u8> {
        self.run::<()>("SAVE");
        std::fs::read(self.directory.path().join("dump.rdb")).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Empty, on the same port.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.child = spawn(self.address, &self.flags, &self.directory);
        self.wait();
    }

    fn wait(&self) {
        wait_until("Redis listens", || std::net::TcpStream::connect(self.address).is_ok());
    }
}

/// Redis cannot choose its own.
pub(crate) fn free_port(host: Ipv4Addr) -> u16 {
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().port()
}

fn spawn(address: SocketAddr, flags: &str, directory: &TempDir) -> Child {
    let mut command = Command::new("redis-server");
    let (host, port) = (address.ip().to_string(), address.port().to_string());
    // Protected mode may take no other address than 127.0.0.1 for loopback.
    command.args(["--bind", &host, "--port", &port, "--protected-mode", "no", "--save", ""]);
    command.args(flags.split_whitespace()).current_dir(directory).stdout(Stdio::null());
    command.spawn().expect("redis-server is not installed; scripts/test installs it")
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
