//! S3 as the store, against SeaweedFS on loopback. Every process gets an endpoint and static keys,
//! so none asks any other address for credentials.

use std::{
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::{
    harness::{Dev, Server, Shell, own_host, skip, wait_until},
    races::add_and_remove_at_once,
    store_care::{check_filled, fill},
};

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];
/// The parts of the server, each with a port for HTTP and one for gRPC.
const PARTS: [&str; 4] = ["s3", "master", "volume", "filer"];

/// Killed when dropped. It makes a bucket at the first write to it.
struct S3Server {
    child: Child,
    endpoint: String,
    grpc_ports: [u16; 4],
    _directory: TempDir,
}

/// Asks the master. Until it has one, a write hangs.
fn has_volume_server(host: Ipv4Addr, port: u16) -> std::io::Result<bool> {
    let (mut stream, mut status) = (TcpStream::connect((host, port))?, String::new());
    write!(stream, "GET /dir/status HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut status)?;
    Ok(status.contains("\"Url\""))
}

impl S3Server {
    fn start() -> Option<Self> {
        let Some(program) = std::env::var_os("BUCKETWORKS_WEED") else {
            skip("it needs SeaweedFS in BUCKETWORKS_WEED, which `scripts/test --all` installs");
            return None;
        };
        let (host, directory) = (own_host(), TempDir::new().unwrap());
        // It listens on the same ports of 127.0.0.1 too, so they must be free there.
        let free = || PARTS.map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let [ports, grpc_ports] =
            [free(), free()].map(|held| held.map(|one| one.local_addr().unwrap().port()));
        let mut command = Command::new(program);
        command.env_clear().envs(KEYS).env("HOME", directory.path()).current_dir(&directory);
        let flags = format!(
            "server -dir=. -ip={host} -ip.bind={host} -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0 -filer.localSocket=filer.sock \
             -s3 -s3.iam=false -s3.port.iceberg=0 -s3.localSocket=s3.sock"
        );
        command.args(flags.split(' '));
        for ((part, port), grpc) in PARTS.into_iter().zip(ports).zip(grpc_ports) {
            command.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
        }
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let endpoint = format!("http://{host}:{}", ports[0]);
        let mut server = Self { child, endpoint, grpc_ports, _directory: directory };
        wait_until("SeaweedFS listens, and has a volume server", || {
            assert_eq!(server.child.try_wait().unwrap(), None);
            TcpStream::connect((host, ports[0])).is_ok()
                && has_volume_server(host, ports[1]).unwrap_or(false)
        });
        Some(server)
    }

    fn variables(&self) -> [(&str, &str); 4] {
        [KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL", &self.endpoint), ("AWS_ALLOW_HTTP", "true")]
    }

    fn dev(&self, flags: &str, variables: &[(&str, &str)]) -> Dev {
        let variables = [&self.variables()[..], variables].concat();
        Dev::from(Server::start_with(&format!("dev --workers 1 {flags}"), &variables))
    }

    fn copy(&self, from: &str, to: &str) -> bool {
        let shell = Shell::new();
        let mut command = shell.command(&format!("store copy {from} {to}"));
        let output = command.envs(self.variables()).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        // No flag moves these sockets.
        for (part, port) in PARTS.into_iter().zip(self.grpc_ports) {
            fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{port}.sock")).ok();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn s3_holds_a_store() {
    let Some(server) = S3Server::start() else { return };
    let home = Shell::new();
    let [first, last] =
        ["first", "last"].map(|name| format!("file://{}", home.path(name).display()));
    let (_, listing) = fill(&Dev::start(&format!("--store {first}")));
    // The first write makes the bucket and its volumes, which may outlast a request.
    wait_until("the copy succeeds", || server.copy(&first, "s3://bases/one/two"));
    assert!(server.copy("s3://bases/one/two", &last));
    check_filled(&Dev::start(&format!("--store {last}")), &listing);
    let dev = server.dev("--store s3://bases/one/two", &[]);
    check_filled(&dev, &listing);
    dev.shell.ok("bases remove v7");
    assert_eq!(dev.shell.ok("bases prune").lines().count(), 1);
    assert_eq!(dev.shell.ok("bases verify"), "sound: sets 2, chunks 4");

    // This prefix starts as the other does, and yet is another store.
    let flags = "--store s3://bases/one/tw --base-memory 0 --table-memory 0";
    let pair = [server.dev(flags, &[]), server.dev(flags, &[])];
    add_and_remove_at_once(&pair, 10).await;
    assert_eq!(pair[0].shell.ok("bases list"), "");

    let refused = server.dev(flags, &[("AWS_SECRET_ACCESS_KEY", "wrong-secret")]);
    let error = refused.shell.run("bases list --retries 0").unwrap_err();
    assert!(error.contains("SignatureDoesNotMatch") && !error.contains("<Message>"), "{error}");
    assert!(!(error + &refused.server.log()).contains("wrong-secret"));
}
