//! A file's bytes in the vault: one blob, or for a large file a list of content-defined chunks, so
//! that a small change to it costs little.

use std::io::{self, Read, Write};

use gix::{
    ObjectId, hash,
    objs::{Kind, TreeRefIter},
};

use super::objects::Objects;
use crate::base::{
    codec::Coded,
    error::{Result, ensure},
    work,
};

/// Files up to this size are one blob, and may be read into memory.
pub const MAX_WHOLE: u64 = 1 << 20;
const MAX_TEXT_SIZE: u64 = 32 << 20;
const CHUNK_SIZES: (usize, usize, usize) = (16 << 10, 32 << 10, 256 << 10);
const CHUNKS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    /// The id that Git gives these bytes. With chunks, the vault need not hold that blob.
    pub id: ObjectId,
    /// A tree of the chunks, in order.
    pub chunks: Option<ObjectId>,
}

impl From<ObjectId> for Content {
    fn from(id: ObjectId) -> Self {
        Content { id, chunks: None }
    }
}

impl Coded for Content {
    type Form = String;
    fn encode(&self) -> String {
        self.chunks.map_or_else(|| self.id.to_string(), |chunks| format!("{} {chunks}", self.id))
    }
    fn decode(form: String) -> Option<Self> {
        let mut ids = form.split(' ').map(str::to_owned);
        Some(Content { id: ObjectId::decode(ids.next()?)?, chunks: Coded::decode(ids.next())? })
    }
}

/// Computes the id of a blob from its bytes, given in pieces.
struct BlobHasher {
    hasher: hash::Hasher,
    left: i128,
}

impl BlobHasher {
    fn new(hash: hash::Kind, size: u64) -> Self {
        let mut hasher = hash::hasher(hash);
        hasher.update(&gix::objs::encode::loose_header(Kind::Blob, size));
        BlobHasher { hasher, left: size.into() }
    }

    fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.left -= bytes.len() as i128;
    }

    /// `None` if the bytes were not as many as announced.
    fn finish(self) -> Result<Option<ObjectId>> {
        Ok((self.left == 0).then(|| self.hasher.try_finalize()).transpose()?)
    }
}

/// The id of the first `size` bytes of `input`, or `None` if it has fewer.
pub fn hash_stream(hash: hash::Kind, input: impl Read, size: u64) -> Result<Option<ObjectId>> {
    let (mut hasher, mut input) = (BlobHasher::new(hash, size), input.take(size));
    let mut buffer = vec![0; size.clamp(1, 256 << 10) as usize];
    loop {
        match input.read(&mut buffer)? {
            0 => return hasher.finish(),
            len => hasher.update(&buffer[..len]),
        }
    }
}

impl Objects {
    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Content> {
        if bytes.len() as u64 <= MAX_WHOLE {
            return Ok(self.put(Kind::Blob, bytes)?.into());
        }
        Ok(self.put_stream(bytes, bytes.len() as u64)?.expect("the size is right"))
    }

    /// Stores the first `size` bytes of `input` as chunks. `None` if it has fewer.
    pub fn put_stream(&self, input: impl Read, size: u64) -> Result<Option<Content>> {
        // Most chunks of a changed file are there already, so it pays to look.
        self.odb.packs();
        let (min, average, max) = CHUNK_SIZES;
        let mut chunker = fastcdc::v2020::StreamCDC::new(input.take(size), min, average, max);
        let (mut hasher, mut tree, mut count) = (BlobHasher::new(self.hash(), size), Vec::new(), 0);
        loop {
            let batch =
                chunker.by_ref().take(CHUNKS_AT_ONCE).collect::<Result<Vec<_>, _>>().map_err(io::Error::from)?;
            if batch.is_empty() {
                break;
            }
            batch.iter().for_each(|chunk| hasher.update(&chunk.data));
            for id in work::map(true, batch, |chunk| self.put(Kind::Blob, &chunk.data))? {
                write!(tree, "100644 {count:08x}\0")?;
                tree.extend(id.as_slice());
                count += 1;
            }
        }
        let Some(id) = hasher.finish()? else { return Ok(None) };
        Ok(Some(Content { id, chunks: Some(self.put(Kind::Tree, &tree)?) }))
    }

    /// The blobs that hold `content`, in order.
    pub fn blobs(&self, content: &Content) -> Result<Vec<ObjectId>> {
        let Some(chunks) = content.chunks else { return Ok(vec![content.id]) };
        TreeRefIter::from_bytes(&self.read(&chunks)?, self.hash()).map(|entry| Ok(entry?.oid.to_owned())).collect()
    }

    pub fn content_size(&self, content: &Content) -> Result<u64> {
        self.blobs(content)?.iter().map(|blob| self.size(blob)).sum()
    }

    /// Writes the bytes out, and fails if they are not the ones that were stored.
    pub fn copy_content(&self, content: &Content, out: &mut dyn Write) -> Result<()> {
        struct Tee<'a>(&'a mut dyn Write, BlobHasher);
        impl Write for Tee<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.1.update(bytes);
                self.0.write_all(bytes).map(|()| bytes.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                self.0.flush()
            }
        }
        let mut tee = Tee(out, BlobHasher::new(self.hash(), self.content_size(content)?));
        for blob in self.blobs(content)? {
            self.copy_to(&blob, &mut tee)?;
        }
        ensure!(tee.1.finish()? == Some(content.id), "object {} is damaged in the vault", content.id);
        Ok(())
    }

    /// `None` for a file that is binary, or too large to compare line by line.
    pub fn read_text(&self, content: &Content) -> Result<Option<Vec<u8>>> {
        let bytes = (self.content_size(content)? <= MAX_TEXT_SIZE).then(|| self.read_content(content));
        Ok(bytes.transpose()?.filter(|bytes| !crate::base::text::is_binary(bytes)))
    }

    pub fn read_content(&self, content: &Content) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_content(content, &mut bytes).map(|()| bytes)
    }
}
