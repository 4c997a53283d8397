//! Reads Git object directories from any thread. Unlike gix's own store it streams large blobs,
//! and finds sizes without mapping packs into memory.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, RwLock},
};

use gix::{
    ObjectId, hash,
    objs::Kind,
    odb::pack::{self, Bundle, cache::lru::StaticLinkedList, data::Entry},
    oid,
    zlib::{Decompress, Inflate, stream::inflate},
};

use crate::base::error::{Context, IoContext, Result, ensure, list_if_exists};

pub struct Odb {
    pub hash: hash::Kind,
    dirs: Vec<PathBuf>,
    /// Listed on first use: a step that only writes never opens a pack.
    packs: RwLock<Packs>,
}

#[derive(Default)]
struct Packs {
    open: Arc<[Arc<Pack>]>,
    /// If not, they are kept only so that the next listing need not open them again.
    is_current: bool,
}

impl Packs {
    fn only(packs: impl IntoIterator<Item = Pack>) -> RwLock<Self> {
        RwLock::new(Packs { open: packs.into_iter().map(Arc::new).collect(), is_current: true })
    }
}

pub struct Pack {
    pub path: PathBuf,
    pub bundle: Bundle,
    file: OnceLock<Option<File>>,
}

thread_local! {
    static DECOMPRESS: RefCell<Decompress> = RefCell::new(Decompress::new());
    static INFLATE: RefCell<Inflate> = RefCell::default();
    static DELTA_BASES: RefCell<StaticLinkedList<64>> = RefCell::new(StaticLinkedList::new(16 << 20));
}

/// The packs in the object directory `dir` that have their index.
pub fn packs_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let paths = list_if_exists(dir.join("pack"))?.into_iter().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension() == Some("idx".as_ref())).map(|path| path.with_extension("pack")).collect())
}

pub fn loose_path(dir: &Path, id: &oid) -> PathBuf {
    let hex = id.to_string();
    dir.join(&hex[..2]).join(&hex[2..])
}

/// The 256 directories that loose objects are spread over, as far as they exist.
pub fn fan_out(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_fan = |name: &[u8]| name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit);
    Ok(list_if_exists(dir)?
        .iter()
        .filter(|entry| is_fan(entry.file_name().as_encoded_bytes()))
        .map(|entry| entry.path())
        .collect())
}

/// The loose objects in one directory of the fan-out.
pub fn loose_in(fan: &Path) -> Result<Vec<(ObjectId, PathBuf)>> {
    let prefix = fan.file_name().unwrap_or_default().as_encoded_bytes();
    let with_id = |entry: std::fs::DirEntry| {
        Some((ObjectId::from_hex(&[prefix, entry.file_name().as_encoded_bytes()].concat()).ok()?, entry.path()))
    };
    Ok(list_if_exists(fan)?.into_iter().filter_map(with_id).collect())
}

impl Pack {
    pub fn open(path: PathBuf, hash: hash::Kind) -> Result<Self> {
        Ok(Pack { bundle: Bundle::at(path.with_extension("idx"), hash)?, path, file: OnceLock::new() })
    }

    pub fn offset(&self, id: &oid) -> Option<u64> {
        self.bundle.index.lookup(id).map(|at| self.bundle.index.pack_offset_at_index(at))
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        let index: &pack::index::File = &self.bundle.index;
        (0..index.num_objects()).map(|at| index.oid_at_index(at).to_owned())
    }

    pub fn size(&self) -> u64 {
        self.bundle.pack.data_len() as u64
    }

    /// Where each entry lies in the file, in order.
    pub fn extents(&self) -> Vec<(ObjectId, std::ops::Range<u64>)> {
        let mut starts: Vec<_> = self.bundle.index.iter().map(|entry| (entry.pack_offset, entry.oid)).collect();
        starts.sort_unstable();
        let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([self.bundle.pack.pack_end() as u64]);
        starts.iter().zip(ends).map(|(&(start, id), end)| (id, start..end)).collect()
    }

    /// The first word of its name: `pack` if it is a link to the project's.
    pub fn kind(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()?.split('-').next()).unwrap_or_default()
    }

    fn reader(&self, offset: u64, buffer: usize) -> Result<impl BufRead> {
        struct At<'a>(&'a File, u64);
        impl Read for At<'_> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(buffer, self.1).inspect(|&len| self.1 += len as u64)
            }
        }
        let file = self.file.get_or_init(|| File::open(&self.path).ok()).as_ref().context("a pack has gone")?;
        Ok(BufReader::with_capacity(buffer, At(file, offset)))
    }
}

/// An object whose header has been read.
struct Opened<'a> {
    kind: Kind,
    size: u64,
    /// The start of the content, where it came out with the header.
    first: &'a [u8],
    input: &'a mut dyn BufRead,
    state: &'a mut Decompress,
}

impl Opened<'_> {
    fn copy_to(mut self, out: &mut dyn Write) -> Result<()> {
        out.write_all(self.first)?;
        let mut left = self.size.checked_sub(self.first.len() as u64).context("an object is longer than it says")?;
        let mut buffer = vec![0; left.min(256 << 10) as usize];
        while left > 0 {
            let wanted = left.min(buffer.len() as u64) as usize;
            let len = inflate::read(&mut self.input, self.state, &mut buffer[..wanted])?;
            ensure!(len > 0, "an object is cut short");
            out.write_all(&buffer[..len])?;
            left -= len as u64;
        }
        Ok(())
    }
}

fn with_inflate<T>(work: impl FnOnce(&mut Decompress) -> T) -> T {
    DECOMPRESS.with(|shared| match shared.try_borrow_mut() {
        Ok(mut inflate) => {
            inflate.reset();
            work(&mut inflate)
        }
        Err(_) => work(&mut Decompress::new()),
    })
}

/// Writes out the content of a whole pack entry that is no delta.
pub fn copy_entry(entry: &[u8], hash: hash::Kind, out: &mut dyn Write) -> Result<Kind> {
    let header = Entry::from_bytes(entry, 0, hash)?;
    let kind = header.header.as_kind().context("unexpected delta")?;
    let input = &mut &entry[header.data_offset as usize..];
    let size = header.decompressed_size;
    with_inflate(|inflate| Opened { kind, size, first: b"", input, state: inflate }.copy_to(out))?;
    Ok(kind)
}

impl Odb {
    pub fn new(hash: hash::Kind, dirs: Vec<PathBuf>) -> Self {
        Odb { hash, dirs, packs: RwLock::default() }
    }

    /// The objects of one pack alone.
    pub fn of_pack(pack: Pack) -> Self {
        Odb { hash: pack.bundle.index.object_hash(), dirs: Vec::new(), packs: Packs::only([pack]) }
    }

    /// The loose objects of one directory alone.
    pub fn of_loose(hash: hash::Kind, dir: PathBuf) -> Self {
        Odb { hash, dirs: vec![dir], packs: Packs::only([]) }
    }

    /// Whether the object is here and its bytes have its id.
    pub fn is_intact(&self, id: &oid) -> Result<bool> {
        let Some(size) = self.size(id) else { return Ok(false) };
        if size <= 16 << 20 {
            let hashed =
                self.read(id)?.map(|(kind, data)| gix::objs::compute_hash(self.hash, kind, &data)).transpose()?;
            return Ok(hashed.is_some_and(|hashed| hashed == id));
        }
        let mut hashers = [Kind::Blob, Kind::Tree].map(|kind| {
            let mut out = hash::io::Write::new(io::sink(), self.hash);
            out.hash.update(&gix::objs::encode::loose_header(kind, size));
            out
        });
        Ok(hashers.iter_mut().any(|out| {
            self.copy_to(id, out).is_ok() && out.hash.clone().try_finalize().is_ok_and(|hashed| hashed == id)
        }))
    }

    pub fn dirs(&self) -> &[PathBuf] {
        &self.dirs
    }

    /// Forgets the list of packs, after some were added or removed.
    pub fn refresh(&self) {
        self.packs.write().expect("no holder panics").is_current = false;
    }

    pub fn is_open(&self) -> bool {
        self.packs.read().expect("no holder panics").is_current
    }

    pub fn packs(&self) -> Arc<[Arc<Pack>]> {
        if let Packs { open, is_current: true } = &*self.packs.read().expect("no holder panics") {
            return open.clone();
        }
        let mut packs = self.packs.write().expect("no holder panics");
        if !packs.is_current {
            let usable = packs.open.iter().filter(|pack| pack.file.get().is_none_or(Option::is_some));
            let earlier: HashMap<_, _> = usable.map(|pack| (pack.path.as_os_str(), pack)).collect();
            let open = |path: PathBuf| match earlier.get(path.as_os_str()) {
                Some(pack) => Some(Arc::clone(pack)),
                None => Pack::open(path, self.hash).ok().map(Arc::new),
            };
            let paths = self.dirs.iter().flat_map(|dir| packs_in(dir).unwrap_or_default());
            let mut open: Vec<_> = paths.filter_map(open).collect();
            open.sort_by_key(|pack| std::cmp::Reverse(pack.bundle.index.num_objects()));
            *packs = Packs { open: open.into(), is_current: true };
        }
        packs.open.clone()
    }

    pub fn has_packed(&self, id: &oid) -> bool {
        self.packs().iter().any(|pack| pack.bundle.index.lookup(id).is_some())
    }

    /// The object's file, if it is loose. A crash can leave an empty one, which does not count.
    pub fn find_loose(&self, id: &oid) -> Option<PathBuf> {
        self.dirs.iter().map(|dir| loose_path(dir, id)).find(|path| path.metadata().is_ok_and(|file| file.len() > 0))
    }

    pub fn has(&self, id: &oid) -> bool {
        self.has_packed(id) || self.find_loose(id).is_some()
    }

    /// Like [`Self::has`], but looks again before it says no, in case the packs have just changed.
    pub fn has_by_now(&self, id: &oid) -> bool {
        self.has(id) || {
            self.refresh();
            self.has(id)
        }
    }

    /// The object's size, or `None` if it is missing or unreadable.
    pub fn size(&self, id: &oid) -> Option<u64> {
        let of_delta = |_: &Pack, mut input: &mut dyn BufRead, inflate: &mut Decompress| {
            // A delta begins with the size of its base and the size of its result.
            let mut start = [0; 20];
            inflate::read(&mut input, inflate, &mut start)?;
            let result = start.split_inclusive(|byte| byte & 0x80 == 0).nth(1).context("a delta is damaged")?;
            Ok(result.iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)))
        };
        self.with_object(id, 512, |object| Ok(object.size), of_delta).ok().flatten()
    }

    /// Writes the object's content to `out`. `None` means that it is not here.
    pub fn copy_to(&self, id: &oid, out: &mut dyn Write) -> Result<Option<Kind>> {
        let out = RefCell::new(out);
        let whole = |object: Opened| {
            let kind = object.kind;
            object.copy_to(*out.borrow_mut()).map(|()| kind)
        };
        let delta = |pack: &Pack, _: &mut dyn BufRead, _: &mut Decompress| {
            let mut buffer = Vec::new();
            let found = INFLATE.with_borrow_mut(|inflate| {
                DELTA_BASES.with_borrow_mut(|bases| pack.bundle.find(id, &mut buffer, inflate, bases))
            })?;
            let (object, _) = found.context("a pack's index is damaged")?;
            out.borrow_mut().write_all(object.data)?;
            Ok(object.kind)
        };
        let copy = || self.with_object(id, 16 << 10, whole, delta).with_context(|| format!("cannot copy object {id}"));
        // Packs are merged and replaced while readers run.
        for _ in 0..2 {
            if let Some(kind) = copy()? {
                return Ok(Some(kind));
            }
            self.refresh();
        }
        copy()
    }

    pub fn read(&self, id: &oid) -> Result<Option<(Kind, Vec<u8>)>> {
        let mut data = Vec::new();
        Ok(self.copy_to(id, &mut data)?.map(|kind| (kind, data)))
    }

    fn with_object<T>(
        &self,
        id: &oid,
        buffer: usize,
        whole: impl FnOnce(Opened) -> Result<T>,
        delta: impl FnOnce(&Pack, &mut dyn BufRead, &mut Decompress) -> Result<T>,
    ) -> Result<Option<T>> {
        for pack in self.packs().iter() {
            let Some(offset) = pack.offset(id) else { continue };
            let Ok(mut input) = pack.reader(offset, buffer) else { continue };
            let entry = Entry::from_read(&mut input, offset, self.hash.len_in_bytes()).cannot("read", &pack.path)?;
            let (input, size) = (&mut input, entry.decompressed_size);
            return with_inflate(|inflate| match entry.header.as_kind() {
                Some(kind) => whole(Opened { kind, size, first: b"", input, state: inflate }),
                None => delta(pack, input, inflate),
            })
            .map(Some);
        }
        for path in self.dirs.iter().map(|dir| loose_path(dir, id)) {
            let Some(file) = File::open(&path).if_exists().cannot("read", &path)? else { continue };
            let (input, mut start) = (&mut BufReader::with_capacity(buffer, file), [0; 32]);
            return with_inflate(|inflate| {
                let len = inflate::read(input, inflate, &mut start).cannot("read", &path)?;
                let (kind, size, header_len) = gix::objs::decode::loose_header(&start[..len])?;
                whole(Opened { kind, size, first: &start[header_len..len], input, state: inflate }).map(Some)
            });
        }
        Ok(None)
    }
}
