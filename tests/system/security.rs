//! TLS, tokens, and the secrecy of scalars.

use bucketworks_curves::reference;
use num_bigint::BigUint;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};

use crate::{
    harness::{BN254, Dev, Server, Shell, known, own_host, wait_until},
    redis::{Redis, free_port},
};

const ADD: &str = "bases add points --format raw --group bn254-g1 --name key";
const MSM: &str = "msm --bases key --scalars scalars --scalar-format le";

/// Writes `ca` and `other-ca`, and `good`, `expired` and `foreign` for some hosts, each with its `.key`.
pub(crate) fn certificates(hosts: &[&str]) -> Shell {
    let (shell, hosts) = (Shell::new(), Vec::from_iter(hosts.iter().map(|&host| host.to_owned())));
    let [ca, other] = ["ca", "other-ca"].map(|name| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        shell.write(name, issuer.pem());
        issuer
    });
    for (name, issuer, until) in
        [("good", &ca, 2999), ("expired", &ca, 2001), ("foreign", &other, 2999)]
    {
        let (mut params, key) =
            (CertificateParams::new(hosts.clone()).unwrap(), KeyPair::generate().unwrap());
        params.not_after = date_time_ymd(until, 1, 1);
        shell.write(name, params.signed_by(&key, issuer).unwrap().pem());
        shell.write(&format!("{name}.key"), key.serialize_pem());
    }
    shell.write("tokens", "compute compute-0123456789\nmanage manage-0123456789\n");
    for role in ["compute", "manage", "wrong"] {
        shell.write(role, format!("{role}-0123456789\n"));
    }
    shell.write("points", known(BN254).points(0..9));
    shell.write("scalars", reference::uniform_scalars(BN254, 1, 9));
    shell
}

/// Starts a server on 127.0.0.1, with `@` in its flags standing for the shell's directory.
pub(crate) fn start(shell: &Shell, flags: &str) -> Server {
    Server::start(&format!("{} --listen 127.0.0.1:0", shell.with_paths(flags)))
}

#[test]
fn clients_need_the_right_ca_and_the_right_token() {
    let shell = certificates(&["127.0.0.1"]);
    let dev = start(&shell, "dev --tls-cert @good --tls-key @good.key --tokens @tokens");
    let with =
        |command: &str, flags: &str| format!("{command} --server https://{} {flags}", dev.address);
    shell.ok(&with(ADD, "--ca ca --token-file manage"));
    let sum = known(BN254).msm(0, &reference::uniform_scalars(BN254, 1, 9));
    assert_eq!(shell.ok(&with(MSM, "--ca ca --token-file compute")), hex::encode(sum));
    assert!(shell.ok(&with("status", "--ca ca --token-file compute")).contains("worker-0"));
    for (command, flags, cause) in [
        (MSM, "--ca ca", "needs a bearer token"),
        ("status", "--ca ca --token-file wrong", "the token is not known"),
        (MSM, "--ca ca --token-file manage", "needs a `compute` token"),
        (ADD, "--ca ca --token-file compute", "needs a `manage` token"),
        ("bases prepare key", "--ca ca --token-file compute", "needs a `manage` token"),
        ("bases remove key", "--ca ca --token-file compute", "needs a `manage` token"),
        (MSM, "--ca other-ca --token-file compute", "UnknownIssuer"),
        (MSM, "--ca tokens", "no PEM CERTIFICATE"),
    ] {
        shell.refuses(&with(command, flags), cause);
    }
    shell.refuses(&format!("status --server http://{} --ca ca", dev.address), "would not use TLS");
    assert_eq!(dev.metric("jobs_total", &[]), 1.0);
    assert!(!dev.log().contains("0123456789"));

    let expired = start(&shell, "dev --tls-cert @expired --tls-key @expired.key");
    shell.refuses(&format!("status --server {} --ca ca", expired.address), "expired");
}

#[test]
fn workers_and_coordinators_check_each_other() {
    let shell = certificates(&["127.0.0.1"]);
    let worker = start(&shell, "worker --tls-cert @good --tls-key @good.key --client-ca @ca");
    let front =
        |flags: &str| start(&shell, &format!("coordinator --worker {} {flags}", worker.address));
    let mutual = |ca: &str, own: &str| {
        front(&format!("--worker-ca @{ca} --client-cert @{own} --client-key @{own}.key"))
    };
    let trusted = mutual("ca", "good");
    shell.ok(&format!("{ADD} --server {}", trusted.address));
    shell.ok(&format!("{MSM} --server {}", trusted.address));
    for refused in [
        front(""),
        front("--worker-ca @ca"),
        mutual("ca", "foreign"),
        mutual("ca", "expired"),
        mutual("other-ca", "good"),
    ] {
        refused.wait_for_log("no usable worker");
        assert_eq!(refused.metric("workers", &[]), 0.0);
    }
}

/// The address is one for documentation, so nothing ever listens beyond loopback here.
#[test]
fn listening_beyond_loopback_needs_security_or_a_flag() {
    let (shell, tls) = (certificates(&["127.0.0.1"]), "--tls-cert good --tls-key good.key");
    let listen = |role: &str, flags: &str| format!("{role} --listen 192.0.2.1:0 {flags}");
    for role in ["dev", "coordinator", "worker"] {
        let callers = if role == "worker" { "--client-ca ca" } else { "--tokens tokens" };
        shell.refuses(&listen(role, ""), "--insecure");
        shell.refuses(&listen(role, tls), "--insecure");
        shell.refuses(&listen(role, "--insecure"), "cannot listen");
        shell.refuses(&listen(role, &format!("{tls} {callers}")), "cannot listen");
    }
    shell.refuses(&listen("dev", "--tokens tokens"), "--insecure");
}

#[test]
fn redis_works_over_tls() {
    let host = own_host();
    let (shell, port) = (certificates(&[&host.to_string()]), free_port(host));
    let [ca, cert, key] =
        ["ca", "good", "good.key"].map(|name| shell.path(name).display().to_string());
    let redis = Redis::start_on(
        host,
        &format!(
            "--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
        ),
    );
    let url = format!("rediss://{host}:{port}");
    let dev =
        Server::start_with(&format!("dev --store {url} --redis {url}"), &[("SSL_CERT_FILE", &ca)]);
    for command in [ADD, "bases prepare key", MSM] {
        shell.ok(&format!("{command} --server {}", dev.address));
    }
    assert!(!redis.keys("*:store:*").is_empty() && !redis.keys("*:tables:*").is_empty());
}

#[test]
fn scalars_reach_no_log_metric_error_or_redis() {
    let redis = Redis::start("--rdbcompression no");
    let flags = format!("dev --log-json --audit-rate 1 --store {0} --redis {0}", redis.url());
    let dev = Dev::from(Server::start_with(&flags, &[("BUCKETWORKS_LOG", "trace")]));
    dev.add("key", 0..9);
    dev.shell.ok("bases prepare key");
    let marker = b"a-very-secret-witness-0123456789";
    let valid = [&marker[..31], &[1]].concat();
    dev.shell.write("scalars", valid.repeat(9));
    let job = dev.shell.json(&format!("{MSM} --split windows"));
    dev.shell.write("scalars", marker.repeat(9));
    let mut seen = dev.shell.run(MSM).unwrap_err().into_bytes();

    let done =
        || dev.server.log().lines().find(|line| line.contains("job done")).map(str::to_owned);
    wait_until("the job is logged", || done().is_some());
    let line: serde_json::Value = serde_json::from_str(&done().unwrap()).unwrap();
    assert_eq!(line["span"]["job"], job["jobs"][0]);
    assert!(job["seconds"]["compute"].as_f64().unwrap() > 0.0);

    seen.extend(
        [dev.server.log().into_bytes(), dev.server.get("/metrics").1.into_bytes(), redis.dump()]
            .concat(),
    );
    let reversed: Vec<_> = marker.iter().rev().copied().collect();
    let decimal = |bytes: &[u8]| BigUint::from_bytes_le(bytes).to_string();
    let listed = format!("{:?}", &marker[..8]).trim_matches(['[', ']']).to_owned();
    let texts = [
        hex::encode(&marker[..12]),
        hex::encode(&reversed[8..20]),
        decimal(marker),
        decimal(&valid),
        listed,
    ];
    for form in texts.iter().map(String::as_bytes).chain([&marker[..12], &reversed[8..20]]) {
        assert!(
            !seen.windows(form.len()).any(|window| window == form),
            "{}",
            String::from_utf8_lossy(form)
        );
    }
}
