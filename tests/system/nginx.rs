//! A cluster behind nginx, with the settings that the manual gives.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    process::{Child, Command},
};

use bucketworks_client::{Client, ConnectOptions, Reason, Split};

use crate::{
    canary::Canary,
    harness::{Shell, own_host, skip, wait_until},
    redis::free_port,
    security::{certificates, start},
    stub::{reason, repeated_points},
};

/// Killed when dropped.
struct Nginx {
    child: Child,
    /// Its directory.
    files: Shell,
}

impl Nginx {
    /// With these directives in its `http` block, which must listen on this address.
    fn start(files: Shell, address: SocketAddr, directives: &str) -> Option<Self> {
        let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; error_log errors warn; events {{}}
            http {{ access_log requests; {temporary} {directives} }}"
        );
        files.write("nginx.conf", config);
        let mut command = Command::new("nginx");
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
        command.args(files.with_paths("-e stderr -p @ -c nginx.conf").split_whitespace());
        let child = command.spawn().inspect_err(|_| skip("it needs nginx")).ok()?;
        let mut nginx = Self { child, files };
        wait_until("nginx listens", || {
            assert_eq!(nginx.child.try_wait().unwrap(), None);
            TcpStream::connect(address).is_ok()
        });
        Some(nginx)
    }

    /// The calls of a method that it has answered with this status.
    fn count(&self, method: &str, status: u16) -> usize {
        let requests = fs::read_to_string(self.files.path("requests")).unwrap();
        requests.matches(&format!("/{method} HTTP/2.0\" {status} ")).count()
    }

    fn errors(&self) -> String {
        fs::read_to_string(self.files.path("errors")).unwrap()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        if std::thread::panicking() {
            eprintln!("{}", self.errors());
        }
    }
}

fn free_address(host: Ipv4Addr) -> SocketAddr {
    (host, free_port(host)).into()
}

/// The manual's settings, with the test's own names and files in place of its examples.
fn documented(places: &[(&str, &str)]) -> String {
    let block = include_str!("../../docs/network.md").split("```nginx\n").nth(1).unwrap();
    let block = block.split("```").next().unwrap().to_owned();
    places.iter().fold(block, |block, (example, actual)| {
        assert!(block.contains(example), "the manual has no {example}");
        block.replace(example, actual)
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn large_jobs_pass_with_the_documented_settings_and_are_refused_once_without() {
    let files = certificates(&["localhost", "coordinators.example.com"]);
    let dev = start(&files, "dev --tls-cert @good --tls-key @good.key");
    let address = free_address(Ipv4Addr::LOCALHOST);
    let settings = files.with_paths(&documented(&[
        ("listen 443", &format!("listen {address}")),
        ("msm.example.com", "localhost"),
        ("coordinators.example.com:7400", &dev.address),
        ("/etc/nginx/msm.crt", "@good"),
        ("/etc/nginx/msm.key", "@good.key"),
        ("/etc/nginx/bucketworks-ca.crt", "@ca"),
    ]));
    // A request that does not have the name as its authority gets this server.
    let stranger = files.with_paths(&format!(
        "server {{ listen {address} default_server; return 421;
            ssl_certificate @good; ssl_certificate_key @good.key; }}"
    ));
    let mut options = ConnectOptions::default();
    options.ca = Some(fs::read(files.path("ca")).unwrap());
    let url = format!("localhost:{}", address.port());

    let Some(nginx) = Nginx::start(Shell::new(), address, &(stranger + &settings)) else { return };
    let client = Client::connect_with(&url, &options).await.unwrap();
    let canary = Canary::wide(client.clone(), 3).await;
    canary.run(Split::Auto).await.unwrap();
    client.prepare_bases(&canary.id).await.unwrap();
    assert_eq!(reason(client.get_bases("missing").await.unwrap_err()), Reason::UnknownBases);
    // nginx would warn if it wrote a request, and so scalars, to a file.
    assert_eq!(nginx.errors(), "");
    drop(nginx);

    let settings = settings.replace("client_max_body_size 0;", "");
    let nginx = Nginx::start(Shell::new(), address, &settings).unwrap();
    let refusal = client.add_bases(&repeated_points(9, 3 << 14), &Default::default()).await;
    let refusal = refusal.unwrap_err();
    assert!(refusal.to_string().contains("HTTP 413"), "{refusal}");
    assert_eq!(reason(refusal), Reason::LimitExceeded);
    wait_until("the one call is logged", || nginx.count("UploadBases", 413) == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_asked_again_only_if_that_may_help() {
    let cases = [
        (200, Reason::InvalidRequest, 1),
        (301, Reason::InvalidRequest, 1),
        (400, Reason::InvalidRequest, 1),
        (401, Reason::Unauthenticated, 1),
        (403, Reason::PermissionDenied, 1),
        (404, Reason::InvalidRequest, 1),
        (413, Reason::LimitExceeded, 1),
        (501, Reason::InvalidRequest, 1),
        (429, Reason::Overloaded, 2),
        (500, Reason::Unavailable, 2),
        (502, Reason::Unavailable, 2),
        (503, Reason::Unavailable, 2),
        (504, Reason::Unavailable, 2),
    ];
    // The token says what to answer.
    let rules =
        cases.map(|(code, ..)| format!("if ($http_authorization ~ {code}) {{ return {code}; }}"));
    let address = free_address(own_host());
    let server = format!("server {{ listen {address} http2; {} }}", rules.concat());
    let Some(nginx) = Nginx::start(Shell::new(), address, &server) else { return };
    for (status, expected, calls) in cases {
        let mut options = ConnectOptions::default();
        (options.token, options.retries) = (Some(status.to_string()), 1);
        let client = Client::connect_with(&address.to_string(), &options).await.unwrap();
        let error = client.status().await.unwrap_err();
        assert!(error.to_string().contains(&format!("answered HTTP {status}")), "{error}");
        assert_eq!(reason(error), expected, "{status}");
        wait_until("the calls are logged", || nginx.count("GetStatus", status) >= calls);
    }
    for (status, _, calls) in cases {
        assert_eq!(nginx.count("GetStatus", status), calls, "{status}");
    }
}
