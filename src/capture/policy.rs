//! Which paths are regenerable, which look like secrets, and what settings add to that.
//! `docs/storage.md` repeats these lists for users.

use std::{
    hash::{Hash, Hasher},
    sync::OnceLock,
};

use gix::{
    bstr::{BString, ByteSlice},
    glob::pattern::Case,
    ignore::Search,
};

use super::Capture;
use crate::{
    base::platform,
    project::{config, settings},
};

/// Regenerable wherever they are.
pub const OUTPUT_DIRS: [&str; 2] = ["node_modules", "__pycache__"];

/// A directory that holds one of these is regenerable.
pub const OUTPUT_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

/// Regenerable when Git ignores them. Build state is here because restoring it without the output
/// it describes leaves undone code in the next build.
pub const IGNORED_OUTPUT: &str = "\
    target/ build/ dist/ _build/ .build/ cmake-build-*/ DerivedData/ dist-newstyle/ .stack-work/ zig-out/ .zig-cache/ \
    .gradle/ .dart_tool/ .next/ .nuxt/ .svelte-kit/ .angular/ .turbo/ .parcel-cache/ .pnpm-store/ bower_components/ \
    Pods/ .tox/ .nox/ .mypy_cache/ .pytest_cache/ .ruff_cache/ *.egg-info/ coverage/ htmlcov/ .nyc_output/ \
    *.o *.a *.so *.dylib *.ko *.pyc *.class .*.cmd *.log *.tsbuildinfo .eslintcache .stylelintcache .coverage .DS_Store";

/// Private when untracked.
pub const SECRETS: &str = "\
    .env* *.env *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk id_* .netrc .npmrc .pypirc .pgpass .htpasswd \
    .git-credentials credentials credentials.* secret.* secrets secrets.* *.secret *.tfvars *.tfstate *.tfstate.* \
    service-account*.json kubeconfig .ssh/ .aws/ .gnupg/ .kube/";

/// Untracked files above this size are private, which keeps the project's repository small.
pub const MAX_PUBLIC_SIZE: u64 = 2 << 20;

/// Patterns in the style of `.gitignore`, parsed on first use.
pub struct Patterns {
    text: String,
    case: Case,
    search: OnceLock<Search>,
}

impl Patterns {
    pub fn new<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Self {
        let text = lines.into_iter().fold(String::new(), |text, line| text + line.as_ref() + "\n");
        Patterns { text, case: Case::Sensitive, search: OnceLock::new() }
    }

    /// The names that look like secrets, in any case.
    pub fn secrets(settings: &settings::Capture) -> Self {
        Patterns {
            case: Case::Fold,
            ..Self::new(SECRETS.split(' ').chain(settings.private.iter().map(String::as_str)))
        }
    }

    fn verdict(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        let search = || self.search.get_or_init(|| super::rules::parse(self.text.as_bytes(), b""));
        (!self.text.is_empty()).then(|| super::rules::verdict(search(), path, is_dir, self.case))?
    }

    pub fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        self.verdict(path, is_dir) == Some(true)
    }

    /// What the patterns say of `path`, or else of the nearest directory above it, if anything.
    pub fn decide(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        self.verdict(path, is_dir).or_else(|| path.rfind_iter("/").find_map(|end| self.verdict(&path[..end], true)))
    }

    pub fn covers(&self, path: &[u8], is_dir: bool) -> bool {
        self.decide(path, is_dir) == Some(true)
    }
}

pub(super) struct Policy<'a> {
    capture: &'a Capture<'a>,
    pub limits: &'a settings::Capture,
    pub exclude: Patterns,
    pub include: Patterns,
    pub secrets: Patterns,
    pub ignored_output: Patterns,
    /// Our own storage, and the project's Git directory, should they lie in the tree.
    pub never: Vec<BString>,
    pub digest: u64,
    short_of_space: OnceLock<bool>,
}

impl<'a> Policy<'a> {
    pub fn new(capture: &'a Capture<'a>) -> Self {
        let (limits, project) = (&capture.settings.capture, capture.project);
        let inside =
            |dir: &std::path::Path| Some(crate::base::path::bytes(dir.strip_prefix(&project.root).ok()?).into());
        let git_dir = crate::project::repo::Repo::locate(&project.root).and_then(|repo| inside(&repo.common_dir));
        let never: Vec<_> = inside(project.home.dir()).into_iter().chain(git_dir.filter(|dir| dir != ".git")).collect();
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        (limits, &never, IGNORED_OUTPUT, SECRETS, config::global_files()).hash(&mut digest);
        Policy {
            capture,
            limits,
            exclude: Patterns::new(&limits.exclude),
            include: Patterns::new(&limits.include),
            secrets: Patterns::secrets(limits),
            ignored_output: Patterns::new(IGNORED_OUTPUT.split(' ')),
            never,
            digest: digest.finish(),
            short_of_space: OnceLock::new(),
        }
    }

    /// Whether a private file of `size` bytes must wait, so that source files keep their room.
    pub fn cannot_afford(&self, size: u64) -> bool {
        let (vault, floor) = (self.capture.vault, self.capture.settings.retention.min_free.as_u64());
        let is_full = || platform::free_space(vault.dir()).is_some_and(|free| free < floor.saturating_add(size));
        size > MAX_PUBLIC_SIZE && (*self.short_of_space.get_or_init(|| vault.over_budget_flag().exists()) || is_full())
    }
}
