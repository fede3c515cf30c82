//! Tests against real packages from npm and PyPI.

use super::*;

const PACKAGE: &str = "@modelcontextprotocol/server-everything";

#[tokio::test]
async fn the_reference_mcp_server_works_over_stdio_and_http() {
    let site = Site::new();
    let install = ["install", "--silent", "--ignore-scripts", "--prefix", &site.path("npm")].map(str::to_owned);
    assert!(Command::new("npm").args(install).arg(format!("{PACKAGE}@2026.8.31")).status().unwrap().success());
    let script = site.path(&format!("npm/node_modules/{PACKAGE}/dist/index.js"));
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let serve = async || {
        let mut node = tokio::process::Command::new("node");
        node.args([&script, "streamableHttp"]).env_clear().env("PATH", std::env::var("PATH").unwrap());
        let node = node.env("PORT", address.port().to_string()).stdout(Stdio::null()).kill_on_drop(true).spawn();
        until(|| std::net::TcpStream::connect(address).is_ok()).await;
        node.unwrap()
    };
    let mut server = serve().await;
    let settings =
        format!("[mcp.stdio]\ncommand = 'node'\nargs = ['{script}']\n[mcp.http]\nurl = 'http://{address}/mcp'");
    let bench = Bench::from_settings(&site, &settings).await;
    assert_eq!(bench.tools.warnings(), [""; 0]);

    for name in ["stdio", "http"] {
        let run = |tool: &str, arguments| {
            bench.tools.run(Call { read_only: true, ..bench.call(&format!("mcp__{name}__{tool}"), arguments) })
        };
        assert_says(&run("get-sum", json!({"a": 20, "b": 22})).await, false, "42");
        assert_says(&run("get-sum", json!({"a": "twenty"})).await, true, "expected number");
        assert_eq!(run("get-tiny-image", json!({})).await.images[0].media_type, "image/png");
        assert_says(&run("toggle-simulated-logging", json!({})).await, true, "read-only");
    }
    server.kill().await.unwrap();
    let _restarted = serve().await;
    assert_says(&bench.run("mcp__http__echo", json!({"message": "again"})).await, false, "again");
}

#[tokio::test]
async fn the_locked_python_environment_builds_and_runs_in_the_sandbox() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, "").await;
    let plot = "import pandas; s = pandas.Series([20, 22]); s.plot().figure.savefig('a.png'); print(s.sum())";
    let call = json!({"command": format!("python -c \"{plot}\""), "timeoutSeconds": 30});
    assert_eq!(bench.run("bash", call).await.text, "42\n[exit status 0]");
    assert!(std::fs::metadata(site.path("work/a.png")).unwrap().len() > 1000);
}
