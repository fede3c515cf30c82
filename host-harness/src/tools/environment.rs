//! What a child process may inherit, and where a program may come from.

use crate::Secrets;
use crate::files::real;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(super) type Environment = BTreeMap<String, OsString>;

/// Inherited, in either letter case, with every `LC_*`.
const ALLOWED: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT JAVA_HOME PYENV_ROOT NVM_DIR DEVELOPER_DIR SDKROOT";

/// The allowed variables of this process and those named in `also`, less any that holds a configured key.
pub(super) fn inherited(also: &[String], secrets: &Secrets) -> Environment {
    let allowed = |name: &String| {
        name.starts_with("LC_") || also.contains(name) || ALLOWED.split(' ').any(|one| one.eq_ignore_ascii_case(name))
    };
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, value)| allowed(name) && !secrets.mask_bytes(&mut value.as_encoded_bytes().to_vec()))
        .collect()
}

/// The folders on `PATH` that a model cannot have put a program in.
pub(super) fn trusted_folders(root: &Path) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let trusted =
        |folder: &PathBuf| folder.is_absolute() && !folder.starts_with(root) && !real(folder).starts_with(root);
    std::env::split_paths(&path).filter(trusted).collect()
}

/// Every program called `name` on `PATH`, except those in the workspace.
pub(super) fn trusted_programs(name: &str, root: &Path) -> Vec<PathBuf> {
    let programs = trusted_folders(root).into_iter().map(|folder| folder.join(name));
    programs.filter(|program| program.is_file() && !real(program).starts_with(root)).collect()
}

/// The environment of a program that runs outside the sandbox.
pub(super) fn unsandboxed(root: &Path, secrets: &Secrets) -> Environment {
    let mut environment = inherited(&[], secrets);
    // A workspace that holds the home folder also holds the user's own installations.
    let holds_home = std::env::home_dir().is_some_and(|home| real(&home).starts_with(root));
    if !holds_home && let Ok(path) = std::env::join_paths(trusted_folders(root)) {
        environment.insert("PATH".into(), path);
    }
    environment
}

/// For commands that have no terminal, and can write to `temp` but not to the home folder.
pub(super) fn use_temp(variables: &mut Environment, temp: &Path) {
    for (name, value) in [("TERM", "dumb"), ("PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", "true")] {
        variables.insert(name.into(), value.into());
    }
    variables.insert("TMPDIR".into(), temp.into());
    for (name, folder) in [("XDG_CACHE_HOME", ".cache"), ("npm_config_cache", ".npm"), ("MPLCONFIGDIR", ".mpl")] {
        variables.insert(name.into(), temp.join(folder).into());
    }
}
