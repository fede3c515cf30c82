use super::{Guard, GuardedFilesystem};
use crate::wit::filesystem::{Change, Expected, FileKind, FsError, Grant, MoveFile, RemoveFile, WriteFile, Zone};
use crate::{Filesystem, Secrets};
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) const KEY: &str = "sk-made-up-0123456789";

/// A temporary folder that holds a made-up `home`, a workspace `work` and pbot's `settings`.
pub(crate) struct Site {
    base: PathBuf,
    _folder: tempfile::TempDir,
}

impl Site {
    pub fn under(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let site = Self { base: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["home/.ssh/id", "home/.netrc", "work/.pbot/store", "settings/config.toml"] {
            site.put(name, "made-up secret");
        }
        site
    }

    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub fn path(&self, name: &str) -> String {
        self.base.join(name).to_str().unwrap().to_owned()
    }

    pub fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.base.join(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn text(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub fn link(&self, name: &str, target: &str) {
        symlink(self.path(target), self.path(name)).unwrap();
    }

    pub fn guard(&self, root: &str) -> Arc<Guard> {
        let private = vec![self.base.join("settings")];
        Arc::new(Guard::with_homes(&self.base.join(root), private, [("", self.base.join("home"))]))
    }

    fn files(&self) -> GuardedFilesystem {
        GuardedFilesystem::new(self.guard("work"), secrets())
    }

    fn write(&self, name: &str, text: &str, expected: Expected) -> Change {
        Change::Write(WriteFile { path: self.path(name), bytes: text.into(), expected })
    }

    fn apply(&self, changes: &[Change]) -> Result<(), FsError> {
        self.files().apply(changes, &Grant { outside: Vec::new() })
    }

    fn assert_zone(&self, root: &str, zone: Zone, names: &[&str]) {
        let files = GuardedFilesystem::new(self.guard(root), secrets());
        for name in names {
            assert_eq!(files.resolve(&self.path(name)).unwrap().zone, zone, "{name}");
        }
    }
}

pub(crate) fn secrets() -> Secrets {
    let secrets = Secrets::default();
    secrets.add(KEY);
    secrets
}

fn holding(text: &str) -> Expected {
    Expected::Sha256(hex::encode(Sha256::digest(text)))
}

#[test]
fn stores_settings_and_credentials_are_hidden_by_any_name() {
    let site = Site::new();
    site.put("dotfiles/aws/credentials", "made up");
    site.put("dotfiles/key", "made up");
    site.link("home/.aws", "dotfiles/aws");
    site.link("home/.ssh/linked", "dotfiles/key");
    site.link("work/shortcut", "home/.ssh");
    let names = [
        "work/.pbot/store",
        "work/deep/.PBot/new",
        "other/.pbot",
        "settings/config.toml",
        "home/.netrc",
        "home/.SSH/id",
        "home/.ſſh/id",
        "home/.config/gh/hosts.yml",
        "home/.aws/credentials",
        "dotfiles/aws/credentials",
        "dotfiles/key",
        "work/shortcut/id",
        "work/missing/../shortcut/id",
    ];
    site.assert_zone("work", Zone::Hidden, &names);
    site.assert_zone("home", Zone::Hidden, &names);
    site.assert_zone("home", Zone::Workspace, &["home/.sshfs", "home/.config/other", "home/.pbot-notes"]);
    let files = site.files();
    for path in names.map(|name| site.path(name)) {
        assert!(matches!(files.read(&path, 0, 9), Err(FsError::Denied(_) | FsError::NotFound(_))), "{path}");
        assert!(matches!(files.stat(&path), Err(FsError::Denied(_))), "{path}");
    }
    assert!(matches!(files.list(&site.path("work/shortcut"), "", 9), Err(FsError::Denied(_))));
    assert_eq!(files.resolve("/proc/self/environ").unwrap().zone, Zone::Hidden);
}

#[test]
fn what_makes_git_run_programs_is_read_only() {
    let site = Site::new();
    site.put("work/.git/config", "");
    site.put("work/scripts/pre-commit", "");
    site.link("work/.git/hooks", "work/scripts");
    let names = [
        "work/.git",
        "work/.GIT/Config",
        "work/.g\u{200c}it/config",
        "work/.git/hooks/new",
        "work/scripts/pre-commit",
        "work/.git/config.worktree",
        "work/.git/commondir",
        "work/.git/modules/a/b/hooks/x",
        "work/.git/worktrees/w/config.worktree",
        "work/nested/.git",
    ];
    site.assert_zone("work", Zone::ReadOnly, &names);
    site.assert_zone("work", Zone::Workspace, &["work/.git/info/exclude", "work/.gitignore", "work/hooks/config"]);
    assert!(matches!(site.apply(&[site.write("work/.git/config", "x", holding(""))]), Err(FsError::Denied(_))));

    site.put("apart/.git", "gitdir: .bare\n");
    site.put("apart/.bare/config", "");
    site.assert_zone("apart", Zone::ReadOnly, &["apart/.bare/config", "apart/.bare/hooks/x"]);
}

#[test]
fn a_dangling_link_resolves_to_its_target_and_a_loop_fails() {
    let site = Site::new();
    symlink("../elsewhere/new", site.path("work/dangling")).unwrap();
    site.link("work/loop", "work/loop");
    let files = site.files();
    let resolved = files.resolve(&site.path("work/./dangling")).unwrap();
    assert_eq!((resolved.path, resolved.zone), (site.path("elsewhere/new"), Zone::Outside));
    assert_eq!(files.stat(&site.path("work/dangling")).unwrap().unwrap().kind, FileKind::Symlink);
    assert_eq!(files.stat(&site.path("work/missing/file")), Ok(None));
    assert!(matches!(files.resolve(&site.path("work/loop")), Err(FsError::Failed(_))));
    assert!(matches!(files.resolve("relative"), Err(FsError::Failed(_))));
}

#[test]
fn keys_are_masked_wherever_a_chunk_is_cut() {
    let site = Site::new();
    site.put("work/env", &format!("before {KEY} after"));
    site.link("work/link", "work/env");
    let expected = format!("before {} after", "*".repeat(KEY.len()));
    let files = site.files();
    for length in 1..=expected.len() {
        for (index, piece) in expected.as_bytes().chunks(length).enumerate() {
            let chunk = files.read(&site.path("work/link"), (index * length) as u64, length as u32).unwrap();
            assert_eq!((&chunk.bytes[..], chunk.masked), (piece, piece.contains(&b'*')));
        }
    }
    assert!(files.read(&site.path("work/env"), u64::MAX, 32 << 20).unwrap().bytes.is_empty());
}

#[test]
fn a_pipe_or_folder_is_refused_without_waiting() {
    let site = Site::new();
    assert!(std::process::Command::new("mkfifo").arg(site.path("work/pipe")).status().unwrap().success());
    for name in ["work/pipe", "work"] {
        assert!(matches!(site.files().read(&site.path(name), 0, 9), Err(FsError::Failed(_))));
        assert!(matches!(site.apply(&[site.write(name, "x", holding(""))]), Err(FsError::Changed(_))));
    }
    assert!(matches!(site.files().list(&site.path("work/pipe"), "", 9), Err(FsError::Failed(_))));
}

#[test]
fn listing_pages_in_byte_order_without_hidden_entries() {
    let site = Site::new();
    for name in ["work/b", "work/a", "work/Z/inner", "work/é"] {
        site.put(name, "12");
    }
    let page = |after: &str| -> Vec<String> {
        site.files().list(&site.path("work"), after, 2).unwrap().into_iter().map(|entry| entry.name).collect()
    };
    assert_eq!([page(""), page("a"), page("é")].concat(), ["Z", "a", "b", "é"]);
}

#[test]
fn changes_keep_modes_make_parents_and_leave_no_drafts() {
    let site = Site::new();
    for name in ["work/run.sh", "work/from", "work/gone"] {
        site.put(name, "old");
    }
    fs::set_permissions(site.path("work/run.sh"), fs::Permissions::from_mode(0o751)).unwrap();
    let (source, target) = (site.path("work/from"), site.path("work/a/to"));
    site.apply(&[
        site.write("work/run.sh", "new", holding("old")),
        Change::Mkdir(site.path("work/a")),
        site.write("work/a/b/c", "deep", Expected::Absent),
        Change::Move(MoveFile { source, target, expected: holding("old") }),
        Change::Remove(RemoveFile { path: site.path("work/gone"), expected: holding("old") }),
    ])
    .unwrap();
    let mode = |name: &str| fs::metadata(site.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("work/run.sh"), mode("work/a")), (0o751, 0o700));
    assert_eq!(["work/run.sh", "work/a/b/c", "work/a/to"].map(|name| site.text(name).unwrap()), ["new", "deep", "old"]);
    assert_eq!(fs::read_dir(site.path("work")).unwrap().count(), 3);
}

#[test]
fn one_refused_change_stops_them_all() {
    let site = Site::new();
    site.put("work/file", "old");
    site.link("work/out", "home");
    let move_out = MoveFile { source: site.path("work/file"), target: site.path("file"), expected: holding("old") };
    for (change, cause) in [
        (site.write("work/file", "x", holding("stale")), "has changed"),
        (site.write("work/file", "x", Expected::Absent), "already exists"),
        (site.write("work/file/below", "x", Expected::Absent), "is not a folder"),
        (site.write("work/first", "x", Expected::Absent), "occurs twice"),
        (site.write("work/first/below", "x", Expected::Absent), "both a file and a folder"),
        (site.write("work/out/new", "x", Expected::Absent), "now leads to"),
        (site.write("home/new", "x", Expected::Absent), "outside the workspace"),
        (Change::Move(move_out), "outside the workspace"),
        (Change::Mkdir(site.path("work/file")), "already exists"),
        (Change::Mkdir(site.path("work/out")), "now leads to"),
    ] {
        let error = site.apply(&[site.write("work/first", "x", Expected::Absent), change]).unwrap_err();
        assert!(format!("{error:?}").contains(cause), "{error:?}");
        assert_eq!((site.text("work/first"), site.text("work/file").unwrap()), (None, "old".to_owned()));
    }
}

#[test]
fn a_grant_opens_only_the_outside_path_that_it_names() {
    let site = Site::new();
    let grant = Grant { outside: vec![site.path("home/notes"), site.path("home/.ssh/new")] };
    let write = |name: &str| site.files().apply(&[site.write(name, "x", Expected::Absent)], &grant);
    assert_eq!(write("home/notes"), Ok(()));
    assert!(matches!(write("home/other"), Err(FsError::Denied(_))));
    assert!(matches!(write("home/.ssh/new"), Err(FsError::Denied(_))));
}
