//! Writes Git packs. A step is one pack, so it costs the same few syncs however much it holds.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId, hash,
    hashtable::HashMap,
    objs::Kind,
    odb::pack::data::{self, entry::Header},
    zlib::{Compression, stream::deflate},
};

use crate::base::{
    durable::{self, Draft},
    error::{IoContext, Result},
    platform,
};

const HEADER_LEN: u64 = 12;
const BUFFER_LEN: usize = 1 << 20;

/// An object ready to be added to a pack. Making one is the costly part, and needs no lock.
pub struct Encoded(pub Vec<u8>);

impl Encoded {
    pub fn new(kind: Kind, data: &[u8]) -> Self {
        // Trees are mostly ids, which do not compress.
        let compress = kind != Kind::Tree && is_compressible(data);
        let mut entry = entry_header(kind, data.len() as u64);
        deflate_into(&mut entry, data, compress);
        Encoded(entry)
    }
}

fn entry_header(kind: Kind, size: u64) -> Vec<u8> {
    let header = match kind {
        Kind::Blob => Header::Blob,
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    };
    let mut bytes = Vec::new();
    header.write_to(size, &mut bytes).expect("writing to memory cannot fail");
    bytes
}

/// Judges by a sample. Deflating media or archives is slow, and makes them larger.
pub fn is_compressible(data: &[u8]) -> bool {
    let Some(sample) = data.get(data.len() / 2..).and_then(|half| half.get(..2048)) else { return data.len() > 64 };
    let mut out = Vec::new();
    deflate_into(&mut out, sample, true);
    out.len() < sample.len()
}

/// Appends `data` to `out` as a zlib stream.
pub fn deflate_into(out: &mut Vec<u8>, data: &[u8], compress: bool) {
    thread_local! {
        // Setting a compressor up costs more than compressing a small file.
        static COMPRESSOR: RefCell<deflate::Compress> = RefCell::new(deflate::Compress::new(Compression::BEST_SPEED));
    }
    if !compress {
        return store_into(out, data);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        let start = out.len();
        // The fastest level can grow its input by an eighth.
        out.resize(start + data.len() + data.len() / 7 + 128, 0);
        compressor
            .compress(data, &mut out[start..], deflate::FlushCompress::Finish)
            .expect("the buffer is large enough");
        assert_eq!(compressor.total_in(), data.len() as u64, "the buffer is large enough");
        out.truncate(start + compressor.total_out() as usize);
        compressor.reset();
    });
}

/// A zlib stream of stored blocks, which needs no compressor.
fn store_into(out: &mut Vec<u8>, data: &[u8]) {
    out.reserve(data.len() + 32);
    out.extend([0x78, 0x01]);
    let mut rest = data;
    loop {
        let block = rest.split_off(..rest.len().min(u16::MAX.into())).expect("it is in range");
        let len = block.len() as u16;
        out.push(rest.is_empty().into());
        out.extend([len.to_le_bytes(), (!len).to_le_bytes()].as_flattened());
        out.extend(block);
        if rest.is_empty() {
            break;
        }
    }
    out.extend(zlib_rs::adler32::adler32(1, data).to_be_bytes());
}

#[derive(Clone, Copy)]
struct Placed {
    offset: u64,
    len: u64,
    crc: u32,
}

pub struct PackWriter {
    hash: hash::Kind,
    /// Where the file is written, or `None` for a pack that will never be kept.
    draft_path: Option<PathBuf>,
    draft: Option<Draft>,
    file: Option<File>,
    flushed: u64,
    buffer: Vec<u8>,
    placed: HashMap<ObjectId, Placed>,
}

/// A finished pack and its index, on their way to the disk under temporary names.
pub struct Sealed {
    pack: Draft,
    index: Draft,
    checksum: ObjectId,
}

impl PackWriter {
    pub fn new(hash: hash::Kind, draft_path: Option<PathBuf>) -> Self {
        let buffer = vec![0; HEADER_LEN as usize];
        PackWriter { hash, draft_path, draft: None, file: None, flushed: 0, buffer, placed: HashMap::default() }
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.placed.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.placed.keys().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.placed.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    pub fn add(&mut self, id: ObjectId, Encoded(entry): &Encoded) -> Result<()> {
        if !self.contains(&id) {
            self.placed.insert(id, Placed { offset: self.len(), len: entry.len() as u64, crc: crc32fast::hash(entry) });
            self.append(entry)?;
        }
        Ok(())
    }

    /// Adds an object as it is, which is no more work than copying it.
    pub fn add_stored(&mut self, id: ObjectId, kind: Kind, data: &[u8]) -> Result<()> {
        if self.contains(&id) {
            return Ok(());
        }
        let (offset, start) = (self.len(), self.buffer.len());
        // With room for the trees and the record that follow a file.
        self.buffer.reserve(data.len() + (32 << 10));
        self.buffer.extend(entry_header(kind, data.len() as u64));
        store_into(&mut self.buffer, data);
        self.placed
            .insert(id, Placed { offset, len: self.len() - offset, crc: crc32fast::hash(&self.buffer[start..]) });
        self.append(&[])
    }

    /// Adds an object too large to hold in memory, which `produce` writes out.
    pub fn add_stream(
        &mut self,
        id: ObjectId,
        size: u64,
        produce: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        struct Sink<'a>(&'a mut PackWriter, crc32fast::Hasher);
        impl Write for Sink<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.1.update(bytes);
                self.0.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let offset = self.len();
        let mut sink = Sink(self, crc32fast::Hasher::new());
        sink.write_all(&entry_header(Kind::Blob, size))?;
        let mut out = deflate::Write::new(sink, Compression::BEST_SPEED);
        produce(&mut out)?;
        out.flush()?;
        let crc = out.into_inner().1.finalize();
        self.placed.insert(id, Placed { offset, len: self.len() - offset, crc });
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_LEN { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.file.is_none() {
            self.draft = self.draft_path.clone().map(|path| Draft::create(path, 0o444)).transpose()?;
            self.file = Some(self.draft.as_ref().map_or_else(tempfile::tempfile, |draft| draft.file.try_clone())?);
        }
        let file = self.file.as_ref().expect("it was just opened");
        file.write_all_at(&self.buffer, self.flushed).cannot("write", self.path())?;
        if self.draft.is_some() {
            platform::start_sync(file);
        }
        self.flushed += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.draft_path.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// An entry that was added, header and all.
    pub fn entry(&self, id: &ObjectId) -> Result<Option<Encoded>> {
        let Some(placed) = self.placed.get(id) else { return Ok(None) };
        let mut entry = vec![0; placed.len as usize];
        match (placed.offset.checked_sub(self.flushed), &self.file) {
            (None, Some(file)) => file.read_exact_at(&mut entry, placed.offset).cannot("read", self.path())?,
            (start, _) => entry.copy_from_slice(&self.buffer[start.unwrap_or(0) as usize..][..placed.len as usize]),
        }
        Ok(Some(Encoded(entry)))
    }

    /// Finishes the pack, unless it is empty, and leaves the writer ready for another.
    pub fn seal(&mut self) -> Result<Option<Sealed>> {
        if self.is_empty() {
            return Ok(None);
        }
        let mut this = std::mem::replace(self, Self::new(self.hash, self.draft_path.clone()));
        let header = data::header::encode(data::Version::V2, this.placed.len().try_into()?);
        let mut hasher = gix::hash::io::Write::new(io::sink(), this.hash);
        match &this.file {
            None => this.buffer[..header.len()].copy_from_slice(&header),
            Some(file) => {
                file.write_all_at(&header, 0).cannot("write", this.path())?;
                let mut written = io::BufReader::with_capacity(256 << 10, file.take(this.flushed));
                io::copy(&mut written, &mut hasher).cannot("read", this.path())?;
            }
        }
        hasher.write_all(&this.buffer)?;
        let checksum = hasher.hash.try_finalize()?;
        this.buffer.extend_from_slice(checksum.as_slice());
        this.flush()?;
        let pack = this.draft.take().expect("a pack that is kept has a draft");
        let index = Draft::with(this.path().with_extension("index"), 0o444, &this.index(checksum)?)?;
        Ok(Some(Sealed { pack, index, checksum }))
    }

    /// The pack's index, in version 2.
    fn index(&self, checksum: ObjectId) -> Result<Vec<u8>> {
        let mut entries: Vec<_> = self.placed.iter().collect();
        entries.sort_unstable_by_key(|(id, _)| *id);
        let mut out = b"\xfftOc\0\0\0\x02".to_vec();
        for byte in 0..=u8::MAX {
            out.extend((entries.partition_point(|(id, _)| id.as_slice()[0] <= byte) as u32).to_be_bytes());
        }
        entries.iter().for_each(|(id, _)| out.extend(id.as_slice()));
        entries.iter().for_each(|(_, placed)| out.extend(placed.crc.to_be_bytes()));
        let mut far = Vec::new();
        for (_, placed) in &entries {
            let near = i32::try_from(placed.offset).map(i32::unsigned_abs).unwrap_or_else(|_| {
                far.extend(placed.offset.to_be_bytes());
                1 << 31 | (far.len() as u32 / 8 - 1)
            });
            out.extend(near.to_be_bytes());
        }
        out.extend(far);
        out.extend(checksum.as_slice());
        let mut hasher = gix::hash::hasher(self.hash);
        hasher.update(&out);
        out.extend(hasher.try_finalize()?.as_slice());
        Ok(out)
    }
}

impl Sealed {
    /// Where [`Self::install`] will put it.
    pub fn path(&self, prefix: &str) -> PathBuf {
        self.pack.path().with_file_name(format!("{prefix}-{}.pack", self.checksum))
    }

    /// Makes the pack durable and visible, as `<prefix>-<checksum>.pack`. The index goes last,
    /// since that is what readers look for.
    pub fn install(self, prefix: &str) -> Result<PathBuf> {
        let path = self.path(prefix);
        self.pack.sync()?;
        self.index.sync()?;
        self.pack.rename(&path)?;
        self.index.rename(&path.with_extension("idx"))?;
        durable::sync_parent(&path)?;
        Ok(path)
    }
}

/// Deletes a pack, its index first, so that no reader finds half of it.
pub fn remove(pack: &Path) -> Result<()> {
    ["idx", "rev", "pack"].iter().try_for_each(|part| crate::base::error::remove_if_exists(pack.with_extension(part)))
}
