use super::*;
use crate::files::tests::KEY;
use tokio::io::{AsyncBufReadExt, BufReader};

const TOKEN: &str = "made-up-bearer-token";

fn script(site: &Site) -> String {
    site.put("server.py", include_str!("mcp_server.py"));
    site.path("server.py")
}

fn stdio(site: &Site, more: &str) -> String {
    format!("[mcp.test]\ncommand = 'python3'\nargs = ['{}']\nenv.LOG = '{}'\n{more}\n", script(site), site.path("log"))
}

#[tokio::test]
async fn tools_get_valid_names_and_object_schemas_in_a_stable_order() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, &stdio(&site, "")).await;
    let specs = bench.tools.list();
    assert_eq!((specs.len(), &*specs[0].name, &*specs[1].name), (9, "bash", "mcp__test__a_b"));
    assert!(specs.is_sorted_by(|a, b| a.name < b.name) && specs.iter().all(|spec| spec.name.len() <= 64));
    let schema = |index: usize| serde_json::from_str::<Value>(&specs[index].parameters).unwrap();
    assert_eq!(schema(1), json!({"type": "object", "properties": {}}));
    assert_eq!(
        (&schema(8)["properties"], &schema(8)["oneOf"]),
        (&json!({"a": {"type": "string"}, "b": {}}), &json!(null))
    );
    for (index, real_name) in [(1, "a.b in"), (2, "a_b in"), (8, &"x".repeat(80))] {
        assert_says(&bench.run(&specs[index].name, json!({})).await, false, real_name);
    }
}

#[tokio::test]
async fn results_are_bounded_and_masked_and_only_real_images_pass() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, &stdio(&site, "")).await;
    let image = |data: &str| json!({"type": "image", "mimeType": "image/jpeg", "data": data});
    let text = json!({"type": "text", "text": format!("{KEY}{}", "é".repeat(500_000))});
    let result = json!({"content": [text, image("iVBORw0KGgo="), image("bm90IG9uZQ==")], "isError": true});
    let output = bench.run("mcp__test__reply", result).await;
    assert_says(&output, true, "bytes left out");
    assert!(output.text.starts_with("****") && output.text.contains("[image left out") && output.text.len() < 50_000);
    assert_eq!(output.images.iter().map(|image| &image.media_type).collect::<Vec<_>>(), ["image/png"]);

    let structured = json!({"content": [], "structuredContent": {"sum": 3}});
    assert_says(&bench.run("mcp__test__reply", structured).await, false, r#"{"sum":3}"#);
    assert_says(&bench.run("mcp__test__reply", json!("text")).await, true, "must be an object");
}

#[tokio::test]
async fn a_read_only_call_reaches_only_tools_marked_read_only() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, &stdio(&site, "")).await;
    let run = |name| bench.tools.run(Call { read_only: true, ..bench.call(name, json!({"content": []})) });
    assert_says(&run("mcp__test__die").await, true, "read-only");
    assert_says(&run("mcp__test__reply").await, false, "[no output]");
    assert_eq!(site.text("log").unwrap(), "reply\n");
}

#[tokio::test]
async fn a_server_that_fails_hides_only_itself() {
    let site = Site::new();
    let broken = "[mcp.crashing]\ncommand = 'sh'\nargs = ['-c', 'echo no licence >&2']
        [mcp.empty]
        [mcp.missing]\ncommand = '/no/such/program'
        [mcp.silent]\ncommand = 'sleep'\nargs = ['600']\nstartup_timeout_seconds = 1
        [mcp.unset]\ncommand = 'sh'\npass_env = ['PBOT_TEST_UNSET']
        [mcp.wrong]\nurl = 'localhost:1'";
    let bench = Bench::from_settings(&site, &stdio(&site, broken)).await;
    let causes = ["no licence", "either `command` or `url`", "/no/such", "within 1 s", "is not set", "http or https"];
    let warnings = bench.tools.warnings();
    assert_eq!(warnings.len(), causes.len());
    assert!(warnings.iter().zip(causes).all(|(warning, cause)| warning.contains(cause)), "{warnings:#?}");
    assert_eq!(bench.tools.list().len(), 9);
}

#[tokio::test]
async fn a_dead_server_is_restarted_and_no_call_is_sent_twice() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, &stdio(&site, "")).await;
    assert_says(&bench.run("mcp__test__die", json!({})).await, true, "may or may not have taken effect");
    assert_says(&bench.run("mcp__test__surroundings", json!({})).await, false, "surroundings in / with");
    assert_eq!(site.text("log").unwrap(), "die\nsurroundings\n");
}

#[tokio::test]
async fn a_dropped_or_late_call_is_cancelled_at_the_server() {
    let site = Site::new();
    let bench = Bench::from_settings(&site, &stdio(&site, "timeout_seconds = 1")).await;
    let dropped = tokio::spawn(bench.tools.run(bench.call("mcp__test__hang", json!({}))));
    until(|| site.text("log").is_some()).await;
    dropped.abort();
    until(|| site.text("log").unwrap() == "hang\ncancelled\n").await;
    assert_says(&bench.run("mcp__test__hang", json!({})).await, true, "did not answer within 1 s");
    until(|| site.text("log").unwrap() == "hang\ncancelled\n".repeat(2)).await;
}

#[tokio::test]
async fn a_server_and_its_children_end_with_the_host() {
    let site = Site::new();
    let mut pulse = Pulse::at(&site.path("work/pulse"));
    let start = format!("exec 3>pulse; echo up >&3; (trap \"\" TERM; sleep 600) & exec python3 {}", script(&site));
    let bench =
        Bench::from_settings(&site, &format!("[mcp.a]\ncommand = 'sh'\nargs = ['-c', '{start}']\ncwd = '.'")).await;
    assert_eq!(bench.tools.warnings(), [""; 0]);
    pulse.started().await;
    drop(bench);
    pulse.ended().await;
}

#[tokio::test]
async fn a_server_gets_only_its_own_secrets_and_they_are_masked() {
    if std::env::var(RERUN).is_err() {
        return assert_passes(rerun("").envs([("SOME_API_KEY", "unconfigured"), ("TEST_TOKEN", TOKEN)]));
    }
    let site = Site::new();
    let more =
        "pass_env = ['TEST_TOKEN']\nenv.DATABASE = 'postgres://me:made-up-word@db/x'\nenv.MODE = 'ordinary-value'";
    let bench = Bench::from_settings(&site, &stdio(&site, more)).await;
    let output = bench.run("mcp__test__surroundings", json!({})).await;
    for shown in ["'TEST_TOKEN': '*****", "postgres://me:************@db/x", "ordinary-value"] {
        assert_says(&output, false, shown);
    }
    assert!(!output.text.contains("SOME_API_KEY"));
}

#[tokio::test]
async fn an_http_server_gets_its_token_and_a_lost_session_is_replaced() {
    if std::env::var(RERUN).is_err() {
        return assert_passes(rerun("").env("TEST_TOKEN", TOKEN));
    }
    let site = Site::new();
    let mut server = tokio::process::Command::new("python3");
    server.args([&script(&site), "http"]).env_clear().env("PATH", std::env::var("PATH").unwrap());
    server.env("LOG", site.path("log")).env("TEST_TOKEN", TOKEN).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = server.kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let url = format!("url = 'http://127.0.0.1:{port}/mcp'");
    let settings = format!("[mcp.test]\n{url}\nbearer_token_env = 'TEST_TOKEN'\n[mcp.stranger]\n{url}");
    let bench = Bench::from_settings(&site, &settings).await;
    assert!(matches!(&bench.tools.warnings()[..], [one] if one.contains("stranger") && one.contains("401")));

    assert_says(&bench.run("mcp__test__forget", json!({})).await, false, "'TEST_TOKEN': '*****");
    assert_says(&bench.run("mcp__test__surroundings", json!({})).await, false, "surroundings in");
    assert_says(&bench.run("mcp__test__die", json!({})).await, true, "may or may not have taken effect");
    assert_says(&bench.run("mcp__test__reply", json!({})).await, true, "the call was not sent");
    assert_eq!(site.text("log").unwrap(), "forget\nsurroundings\ndie\n");
}
