use super::*;
use FailureKind::*;
use futures_util::future::join_all;
use std::time::{Duration, SystemTime};

#[tokio::test]
async fn a_stream_that_ends_early_is_a_failure_that_keeps_its_text() {
    for api in HTTP_APIS {
        let said = framed(api, &[saying(api, "half")]);
        let stop = framed(api, &[stopping(api)]);
        for response in [
            Response::ok(said.clone()),
            Response::ok(said.clone()).then_cut(),
            Response::ok(format!("{said}{}", &stop[..stop.len() - 5])),
            Response::ok(format!("{said}data: [DONE]\n\n")),
            Response::ok(format!("{said}data: {{\"lost\n\n{stop}")),
        ] {
            let failure = outcome(api, response).await.unwrap_err();
            assert_eq!((failure.kind, failure.partial_text.as_str()), (Transient, "half"), "{api}");
        }
    }
}

#[tokio::test]
async fn a_stream_cut_after_its_stop_reason_is_a_reply() {
    for api in HTTP_APIS {
        assert_eq!(outcome(api, answer(api, "all").then_cut()).await, Ok(finished([text("all")])), "{api}");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_is_classified_and_ends_the_attempt() {
    for api in HTTP_APIS {
        let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
        let response = stream(api, &[saying(api, "half"), error, stopping(api)]).then_repeat("\n");
        let failure = outcome(api, response).await.unwrap_err();
        assert_eq!((failure.kind, failure.partial_text.as_str()), (RateLimited, "half"), "{api}");
        assert!(failure.message.ends_with(": Overloaded"), "{}", failure.message);
    }
}

#[tokio::test]
async fn a_page_that_is_no_stream_is_a_failure() {
    for api in HTTP_APIS {
        for body in ["", "<html>Sign in</html>"] {
            assert_eq!(outcome(api, Response::ok(body)).await.unwrap_err().kind, Transient, "{api}");
        }
    }
}

#[tokio::test]
async fn recorded_llama_errors_are_classified() {
    let crowded = Response::ok(include_str!("../../../../tests/fixtures/llama-sse/error-midstream.sse"));
    let failure = outcome("openai-chat", crowded).await.unwrap_err();
    assert_eq!(failure.kind, Transient);
    assert!(failure.partial_text.ends_with(" story"));
    let too_long = Response::recorded(include_str!("../../../../tests/fixtures/llama-sse/error-overflow.http"));
    assert_eq!(outcome("openai-chat", too_long).await.unwrap_err().kind, Overflow);
}

#[tokio::test]
async fn http_errors_are_classified() {
    let cases = [
        (401, r#"{"error":{"message":"Wrong key"}}"#, Unauthorized),
        (400, r#"{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}"#, Unauthorized),
        (402, "", Quota),
        (429, r#"{"error":{"code":"insufficient_quota"}}"#, Quota),
        (429, r#"{"error":{"details":[{"quotaId":"GenerateRequestsPerDayPerProject"}]}}"#, Quota),
        (400, r#"{"error":{"message":"Your credit balance is too low"}}"#, Quota),
        (429, r#"{"error":{"message":"Your input token count per minute is too high"}}"#, RateLimited),
        (529, "", RateLimited),
        (400, r#"{"error":{"message":"This model's maximum context length is 8 tokens"}}"#, Overflow),
        (400, r#"{"error":{"message":"prompt is too long"}}"#, Overflow),
        (400, r#"[{"error":{"message":"The input token count (9) exceeds the maximum"}}]"#, Overflow),
        (500, r#"{"error":{"type":"exceed_context_size_error"}}"#, Overflow),
        (400, r#"{"error":{"code":"context_length_exceeded"}}"#, Overflow),
        (400, r#"{"error":"the input length exceeds the context length"}"#, Overflow),
        (400, r#"{"error":"request (9 tokens) exceeds the available context size"}"#, Overflow),
        (429, r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, Quota),
        (500, r#"{"error":{"message":"System message must be at the beginning."}}"#, Transient),
        (404, r#"{"error":"model not found"}"#, Rejected),
        (408, "", Transient),
        (502, "<html>Bad gateway</html>", Transient),
    ];
    for api in HTTP_APIS {
        for (status, body, kind) in cases {
            assert_eq!(outcome(api, Response::status(status, "", body)).await.unwrap_err().kind, kind, "{body}");
        }
    }
}

#[tokio::test]
async fn the_wait_that_a_provider_asks_for_is_reported() {
    for api in HTTP_APIS {
        check_waits(api).await;
    }
}

async fn check_waits(api: &str) {
    let wait = async |headers: &str, body: &str| {
        outcome(api, Response::status(429, headers, body)).await.unwrap_err().retry_after_ms
    };
    assert_eq!(wait("Retry-After: 7\r\n", "").await, Some(7000));
    assert_eq!(wait("retry-after: 1\r\nretry-after-ms: 250\r\n", "").await, Some(250));
    assert_eq!(wait("", r#"{"error":{"details":[{},{"retryDelay":"1.5s"}]}}"#).await, Some(1500));
    for unusable in ["-1", "NaN", "1e400", "soon"] {
        assert_eq!(wait(&format!("retry-after: {unusable}\r\n"), "").await, None);
    }
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    assert!(wait(&format!("retry-after: {tomorrow}\r\n"), "").await > Some(80_000_000));
}

#[tokio::test]
async fn a_message_names_the_endpoint_and_is_one_bounded_line_without_the_key() {
    for api in HTTP_APIS {
        let body = format!("\u{1b}[2J\n{}", format!("{KEY} ").repeat(500));
        let mock = Mock::new(api, [Response::status(401, "", body)]).await;
        let message = mock.ask(hello("m")).await.unwrap_err().message;
        assert!(message.starts_with(&format!("p at {} (check KEY): HTTP 401", mock.server.url)), "{message}");
        assert!(!message.contains("sk-") && !message.contains(char::is_control) && message.len() < 700);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    for api in HTTP_APIS {
        let elsewhere = Server::start([answer(api, "hi")]).await;
        let redirect = Response::status(307, &format!("location: {}\r\n", elsewhere.url), "");
        assert_eq!(outcome(api, redirect).await.unwrap_err().kind, Rejected);
        assert_eq!(elsewhere.count(), 0);
    }
}

#[tokio::test]
async fn a_dead_endpoint_is_unreachable_and_its_query_is_not_shown() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for api in HTTP_APIS {
        let text =
            format!("[providers.p]\napi = '{api}'\nbase_url = 'http://{}?token=hush'", socket.local_addr().unwrap());
        let failure = providers(&text, &[]).complete(hello("m"), Deltas::default()).await.unwrap_err();
        assert_eq!(failure.kind, Unreachable, "{api}");
        assert!(failure.message.contains("refused") && !failure.message.contains("hush"), "{}", failure.message);
    }
}

#[tokio::test]
async fn keep_alives_do_not_hold_a_silent_request_open() {
    let stall = async |api| {
        let keep_alive = framed(api, &[json!({"type": "ping"}), saying(api, "")]);
        let comment = if api == "ollama" { "" } else { ": busy\n\n" };
        let response = stream(api, &[saying(api, "half")]).then_repeat(&(keep_alive + comment));
        Mock::with(api, "idle_timeout_seconds = 1", [response]).await.ask(hello("m")).await.unwrap_err()
    };
    for failure in join_all(HTTP_APIS.map(stall)).await {
        assert_eq!((failure.kind, failure.partial_text.as_str()), (Transient, "half"));
        assert!(failure.message.contains("no content came for 1 s"), "{}", failure.message);
    }
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    for api in HTTP_APIS {
        let event = framed(api, &[saying(api, &"x".repeat(1 << 20))]);
        for endless in [event.clone(), "x".repeat(1 << 20)] {
            let failure = outcome(api, Response::ok("").then_repeat(&endless)).await.unwrap_err();
            assert!(failure.message.ends_with("the reply grew past 16 MiB"), "{}", failure.message);
        }
        let failure = outcome(api, Response::status(500, "", "").then_repeat(&event)).await.unwrap_err();
        assert!(failure.message.contains("HTTP 500"), "{}", failure.message);
    }
}
