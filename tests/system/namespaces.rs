//! Several hosts on one machine: network namespaces, each with a link to a bridge in one more.
//!
//! The namespaces have no names. Each is held by a process that ends with this one, however that
//! ends, so runs cannot collide and the machine's own network is never touched. Without root, they
//! are made in a user namespace. The benchmark includes this file too.

use std::{
    ffi::OsStr,
    io::{self, Read},
    net::Ipv4Addr,
    os::unix::fs::MetadataExt,
    process::{Child, Command, Output, Stdio},
};

/// Says that its namespaces exist, and then waits for its input to close.
const HOLD: [&str; 3] = ["sh", "-c", "echo && exec cat"];
const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
/// How the tools say that the rights, or a part of the kernel, are missing.
const UNSUPPORTED: [&str; 7] = [
    "not permitted",
    "ermission denied",
    "No space left on device",
    "not supported",
    "Unknown device type",
    "qdisc kind is unknown",
    "Could not process rule: No such file",
];

fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// A program with none of the caller's settings. glibc needs to be told that a name in `/etc/hosts`
/// may have several addresses.
fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).env("RESOLV_MULTI", "on");
    command
}

/// Its kind is `NotFound` for a missing tool, and `Unsupported` for missing rights or kernel support.
fn failure(output: &Output) -> io::Error {
    let message = String::from_utf8_lossy(&output.stderr).lines().collect::<Vec<_>>().join(" ");
    let kind = match output.status.code() {
        Some(127) => io::ErrorKind::NotFound,
        _ if UNSUPPORTED.iter().any(|words| message.contains(words)) => io::ErrorKind::Unsupported,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, message)
}

/// A network namespace, with the network's own `/etc/hosts`.
pub(crate) struct Host(Child);

impl Host {
    fn hold(unshare: &mut Command) -> io::Result<Self> {
        unshare.arg("--net").args(HOLD);
        let mut child =
            unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        match child.stdout.as_mut().map(|stdout| stdout.read_exact(&mut [0])) {
            Some(Ok(())) => Ok(Self(child)),
            _ => Err(failure(&child.wait_with_output()?)),
        }
    }

    /// A program on this host. It starts in the root directory.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = tool("nsenter");
        command.args(["--target", &self.0.id().to_string(), "--net", "--mount"]);
        if !is_root() {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.arg(program);
        command
    }

    /// Runs a shell script on this host, and returns what it prints.
    pub(crate) fn run(&self, script: &str) -> io::Result<String> {
        let output = self.command("sh").args(["-ec", script]).output()?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Drop for Host {
    /// Waiting closes its input.
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

pub(crate) struct Network {
    switch: Host,
    pub(crate) hosts: Vec<Host>,
}

impl Network {
    /// The address of the host at this position.
    pub(crate) fn address(host: usize) -> Ipv4Addr {
        Ipv4Addr::new(192, 0, 2, host as u8 + 1)
    }

    /// A host for each name. A name that is repeated has several addresses.
    pub(crate) fn new(names: &[&str]) -> io::Result<Self> {
        let mut unshare = tool("unshare");
        unshare.args(["--mount", "--propagation", "private"]);
        let switch = Host::hold(unshare.args((!is_root()).then_some("--map-root-user")))?;
        switch.run("ip link add switch up type bridge")?;

        let (mut hosts, mut table) = (Vec::new(), String::new());
        for (index, name) in names.iter().enumerate() {
            let (host, address) =
                (Host::hold(&mut switch.command("unshare"))?, Self::address(index));
            switch.run(&format!(
                "ip link add port{index} up master switch type veth peer name eth0 netns {}",
                host.0.id()
            ))?;
            host.run(&format!(
                "ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up"
            ))?;
            table += &format!("{address} {name}\n");
            hosts.push(host);
        }
        switch.run(&format!(
            "file=$(mktemp); trap 'rm $file' EXIT; echo '{table}' >$file; mount --bind $file /etc/hosts"
        ))?;
        Ok(Self { switch, hosts })
    }

    /// Limits every link, in both directions. A burst must hold a few of the kernel's 64 KiB packets.
    pub(crate) fn shape(&self, megabits: u32) -> io::Result<()> {
        let limit = format!("root tbf rate {megabits}mbit burst 256kb latency 20ms");
        for (index, host) in self.hosts.iter().enumerate() {
            host.run(&format!("tc qdisc replace dev eth0 {limit}"))?;
            self.switch.run(&format!("tc qdisc replace dev port{index} {limit}"))?;
        }
        Ok(())
    }
}
