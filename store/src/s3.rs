//! A store in a bucket of S3, or of a server that speaks its API. The `AWS_*` variables say where
//! that is, and who we are.

use std::{sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
    path::Path,
    prefix::PrefixStore,
};
use url::Url;

use crate::{Error, medium::StoreMedium};

/// The coordinator's locks assume that a write takes effect within 30 s or never. A request is
/// retried only within [`RETRY_WITHIN`] of its first try, so one that has timed out is not retried,
/// and a call ends within 15 s.
const REQUEST_TIMEOUT: &str = "10s";
const RETRY_WITHIN: Duration = Duration::from_secs(2);

/// Each entry has the settings that together choose one source of credentials. With none of them,
/// `object_store` would ask the link-local address of EC2's metadata, on whatever machine this is.
const CREDENTIALS: [&[Key]; 5] = [
    &[Key::AccessKeyId, Key::SecretAccessKey],
    &[Key::WebIdentityTokenFile, Key::RoleArn],
    &[Key::ContainerCredentialsRelativeUri],
    &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    &[Key::MetadataEndpoint],
];

/// Connects at the first call.
pub(crate) fn open(url: &Url) -> Result<StoreMedium, Error> {
    let ((bucket, prefix), settings) = (place(url)?, AmazonS3Builder::from_env());
    check(&settings)?;
    // reqwest uses the process's default crypto provider. The error means that one is set already.
    #[allow(
        deprecated,
        reason = "all our TLS uses ring, though it has no post-quantum algorithms"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let retry = RetryConfig { retry_timeout: RETRY_WITHIN, ..Default::default() };
    let settings = settings
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
        // Objects are deleted one at a time, and not every server supports bulk deletion.
        .with_disable_bulk_delete(true);
    let objects = Arc::new(PrefixStore::new(settings.build()?, prefix));
    let (blobs, marks) = (Box::new(objects.clone()), Box::new(objects));
    Ok(StoreMedium::Objects { blobs, marks, directory: None })
}

/// The bucket and the prefix. Anything more in the URL would be ignored, so it is refused.
fn place(url: &Url) -> Result<(&str, Path), Error> {
    let bucket = url.host_str().filter(|bucket| *bucket == url.authority());
    let bucket = bucket.filter(|_| url.query().is_none() && url.fragment().is_none());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let bucket = bucket.filter(|bucket| !bucket.is_empty() && bucket.bytes().all(is_plain));
    bucket.zip(Path::from_url_path(url.path()).ok()).ok_or(Error::S3(
        "an S3 URL reads `s3://bucket/prefix`; AWS_ENDPOINT_URL names a server other than Amazon's",
    ))
}

/// Refuses settings that would otherwise fail only at the first call, and obscurely.
fn check(settings: &AmazonS3Builder) -> Result<(), Error> {
    let value = |key: &Key| settings.get_config_value(key);
    if !CREDENTIALS.iter().any(|keys| keys.iter().all(|key| value(key).is_some())) {
        return Err(Error::S3(
            "S3 needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the variables of a role",
        ));
    }
    // These go into a header and a host name, where `object_store` panics on anything else.
    let mut texts = [Key::AccessKeyId, Key::Token].iter().filter_map(value);
    let is_host_label = |text: String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if texts.any(|text| text.contains(char::is_control))
        || !value(&Key::Region).is_none_or(is_host_label)
    {
        return Err(Error::S3(
            "AWS_ACCESS_KEY_ID, AWS_SESSION_TOKEN or AWS_REGION has a stray character, such as a line break",
        ));
    }
    let Some(endpoint) = value(&Key::S3Endpoint).or_else(|| value(&Key::Endpoint)) else {
        return Ok(());
    };
    let endpoint = Url::parse(&endpoint).ok().filter(|_| !endpoint.contains(char::is_whitespace));
    let plain_text =
        value(&Key::Client(ClientConfigKey::AllowHttp)).is_some_and(|on| on != "false");
    match endpoint.as_ref().map(Url::scheme) {
        Some("http") if !plain_text => {
            Err(Error::S3("an AWS_ENDPOINT_URL without TLS needs AWS_ALLOW_HTTP=true"))
        }
        Some("http" | "https") => Ok(()),
        _ => Err(Error::S3("AWS_ENDPOINT_URL reads `https://host[:port]`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_a_bucket_and_a_prefix_and_nothing_else() {
        let parse = |text| {
            let url = Url::parse(text).unwrap();
            place(&url).ok().map(|(bucket, prefix)| format!("{bucket} {prefix}"))
        };
        assert_eq!(parse("s3://bases").unwrap(), "bases ");
        assert_eq!(parse("s3://bases/a%20b/c/").unwrap(), "bases a b/c");
        for url in ["s3:///a", "s3://a:9000/b", "s3://u:p@a", "s3://a?region=b", "s3://a/b//c"] {
            assert_eq!(parse(url), None, "{url}");
        }
    }

    /// No client is made here, so nothing can be called.
    #[test]
    fn settings_that_cannot_work_are_refused_by_name() {
        let refusal = |settings| check(&settings).unwrap_err().to_string();
        let half = AmazonS3Builder::new().with_access_key_id("id");
        assert!(refusal(AmazonS3Builder::new()).contains("needs credentials"));
        assert!(refusal(half.clone()).contains("needs credentials"));
        let keys = || half.clone().with_secret_access_key("secret");
        assert!(refusal(keys().with_access_key_id("id\n")).contains("line break"));
        assert!(refusal(keys().with_endpoint("localhost:9000")).contains("https://host"));
        let plain = keys().with_endpoint("http://localhost:9000");
        assert!(refusal(plain.clone()).contains("AWS_ALLOW_HTTP"));
        check(&plain.with_allow_http(true)).unwrap();
    }
}
