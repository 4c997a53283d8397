//! What every layer uses: errors, text, file metadata, durable writes and the platform's calls.

pub mod codec;
pub mod copy;
pub mod durable;
pub mod error;
pub mod path;
pub mod platform;
pub mod progress;
pub mod stamp;
pub mod text;
pub mod work;

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;

/// Milliseconds since the Unix epoch, on the timeline's clock. `SNAPFORK_CLOCK_OFFSET` shifts it by
/// that many seconds, so that tests and the benchmark can live through months.
pub fn now() -> i64 {
    let offset = std::env::var("SNAPFORK_CLOCK_OFFSET").ok().and_then(|seconds| seconds.parse::<i32>().ok());
    system_now() + i64::from(offset.unwrap_or(0)) * 1000
}

/// Milliseconds since the Unix epoch, on the clock that files are dated by.
pub fn system_now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Whether an environment variable such as `SNAPFORK_WATCH` is set to 0, to something else, or not at all.
pub fn switch(name: &str) -> Option<bool> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value != "0")
}

/// Sixteen random hexadecimal digits.
pub fn random_id() -> String {
    // The standard library keys each of these from the operating system's random source.
    let keyed = std::hash::RandomState::new();
    format!("{:016x}", std::hash::BuildHasher::hash_one(&keyed, now()))
}

/// A file name that stands for `bytes`, whatever they hold.
pub fn key(bytes: &[u8]) -> String {
    use sha2::Digest;
    data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(bytes)[..16])
}
