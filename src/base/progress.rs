//! How long work is reported. The library never prints.

pub trait Progress: Sync {
    /// Begins a stage of `total` units, ending the one before.
    fn start(&self, _what: &'static str, _total: u64) {}
    fn advance(&self, _units: u64) {}
    fn finish(&self) {}
}

pub struct Silent;

impl Progress for Silent {}
