use super::*;
use crate::tools::python::is_invoked_by;
use crate::wit::tools::PythonState;

const VENV: &str = "data/python/.venv";

/// A real environment with no library in it, so that nothing is downloaded.
async fn bare(site: &Site, trial: &'static str) -> Bench {
    let mut python = python_at(site, "work");
    (python.installer.requirements, python.installer.trial) = ("pip\n", trial);
    Bench::with(site, "work", ShellSettings::default(), BTreeMap::new(), python).await
}

#[tokio::test]
async fn first_use_prepares_the_environment_and_setup_repairs_it() {
    let site = Site::new();
    let bench = bare(&site, "pass").await;
    let ready = Some(PythonState::Ready(site.path(VENV)));
    assert_says(&bench.bash("echo python").await, false, "python");
    assert_says(&Bench::new(&site, "work").await.bash("python3 -V").await, false, "Python 3");
    assert_eq!(bench.tools.python(), Some(PythonState::Unprepared));

    let prefix = "python -c 'import sys; print(sys.prefix)'";
    let (first, second) = tokio::join!(bench.bash(prefix), bench.bash(prefix));
    assert_eq!((&first, &first.text), (&second, &format!("{}\n[exit status 0]", site.path(VENV))));
    assert_eq!(bench.tools.python(), ready);
    assert_says(&bench.bash("touch $VIRTUAL_ENV/new").await, true, "touch");

    let interpreter = format!("{VENV}/bin/python");
    std::fs::remove_file(site.path(&interpreter)).unwrap();
    site.link(&interpreter, "removed-python");
    assert_eq!(bench.tools.python(), Some(PythonState::Unprepared));
    assert_says(&bench.tools.prepare_python().await, false, "Python is ready");
    assert_eq!(bare(&site, "pass").await.tools.python(), ready);
}

#[tokio::test]
async fn after_a_failure_commands_get_the_system_python_and_are_told() {
    let site = Site::new();
    let bench = bare(&site, "raise SystemExit('wrong sum')").await;
    let output = bench.bash("python3 -c 'print(6 * 7)'; echo \"[$VIRTUAL_ENV]\"").await;
    assert_says(&output, false, "the system's Python. the trial calculation failed: wrong sum]\n42\n[]");
    assert!(matches!(bench.tools.python(), Some(PythonState::Error(cause)) if cause.contains("wrong sum")));
}

#[tokio::test]
async fn something_else_in_its_place_is_an_error_and_is_left_alone() {
    for (file, text, fault) in [
        ("elsewhere/data", "mine", "is a symbolic link"),
        ("data/python/.venv/data", "mine", "holds other data"),
        ("data/python/.venv/pyvenv.cfg", "Include-System-Site-Packages = True\r\n", "inherits the system's packages"),
    ] {
        let site = Site::new();
        site.put(file, text);
        site.put("data/python/.venv.lock", "");
        if !file.starts_with(VENV) {
            site.link(VENV, "elsewhere");
        }
        let bench = bare(&site, "pass").await;
        assert_says(&bench.tools.prepare_python().await, true, fault);
        assert!(matches!(bench.tools.python(), Some(PythonState::Error(cause)) if cause.contains(fault)));
        assert_eq!((site.text(file).unwrap(), std::fs::read_dir(site.path(VENV)).unwrap().count()), (text.into(), 1));
    }
}

#[tokio::test]
async fn an_installer_waits_for_the_lock_and_then_looks_again() {
    let site = Site::new();
    site.put("data/python/.venv.lock", "");
    let other_installer = std::fs::File::open(site.path("data/python/.venv.lock")).unwrap();
    other_installer.lock().unwrap();
    let bench = bare(&site, "pass").await;
    drop(bench.tools.prepare_python());
    assert_eq!(bench.tools.python(), Some(PythonState::Unprepared));

    let mut waiting = bench.tools.prepare_python();
    assert_eq!(bench.tools.python(), Some(PythonState::Preparing));
    assert!(futures_util::FutureExt::now_or_never(&mut waiting).is_none());
    site.put(&format!("{VENV}/data"), "arrived meanwhile");
    drop(other_installer);
    assert_says(&waiting.await, true, "holds other data");
}

#[test]
fn only_a_command_that_calls_python_counts_as_first_use() {
    for command in
        ["python a.py", "cd x && A=1 timeout 5 python3 -", "x=$(pip list)", "ls\nfor f in *; do python; done"]
    {
        assert!(is_invoked_by(command), "{command}");
    }
    for command in ["grep python notes", ".venv/bin/python a.py", "cat python3.txt | wc", ""] {
        assert!(!is_invoked_by(command), "{command}");
    }
}
