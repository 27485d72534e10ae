//! A hold's whole life.

use serde_json::json;

use crate::shop::{Counter, Shop, lines};

#[tokio::test]
async fn an_order_is_held_sold_and_refunded_and_each_change_is_logged_and_counted() {
    let shop = Shop::open("pools = { floor = 10, balcony = 5 }").await;
    shop.order("ann", "o1", "2 floor, 1 balcony").await.expect(201);
    assert_eq!((shop.counts("floor").await, shop.counts("balcony").await), ([8, 2, 0], [4, 1, 0]));
    for _ in 0..2 {
        shop.event("sell", "o1").await;
        assert_eq!(shop.counts("floor").await, [8, 0, 2]);
    }
    let tickets = [("sale", "tour"), ("pool", "floor"), ("state", "sold")];
    testkit::eventually("the gauge follows", async || {
        shop.gateway.metric("anteroom_stock_tickets", &tickets).await == 2.0
    })
    .await;
    assert_eq!(shop.gateway.metric("anteroom_hold_changes_total", &[("state", "sold")]).await, 1.0);

    shop.event("cancel", "o1").await;
    shop.event("sell", "o1").await;
    assert_eq!((shop.counts("floor").await, shop.state_of("o1").await.as_str()), ([10, 0, 0], "refunded"));
    let line = shop.gateway.log_containing("refunded").await;
    let named = ["hold", "order", "buyer", "was", "cause"].map(|field| line[field].as_str().unwrap());
    assert_eq!(named, [&shop.last_hold(), "o1", "ann", "sold", "hook"]);
}

#[tokio::test]
async fn events_that_come_before_their_order_are_applied_in_turn() {
    let shop = Shop::open("pools = { floor = 10 }").await;
    shop.event("sell", "o1").await;
    let refund = json!({ "event": "refund", "order": "o1", "refund": "r1", "items": lines("1 floor") });
    shop.gateway.hook(refund.clone()).await.expect(204);
    shop.order("ann", "o1", "3 floor").await.expect(201);
    assert_eq!(shop.counts("floor").await, [8, 0, 2]);
    shop.gateway.hook(refund).await.expect(204);
    assert_eq!(shop.counts("floor").await, [8, 0, 2]);
}

#[tokio::test]
async fn a_late_payment_takes_the_stock_again_unless_it_has_gone() {
    let shop = Shop::open("pools = { floor = 2 }\nhold = '100ms'").await;
    shop.order("ann", "o1", "1 floor").await.expect(201);
    shop.order("bob", "o2", "1 floor").await.expect(201);
    let bobs = shop.last_hold();
    shop.until_state("o2", "expired").await;
    shop.event("sell", "o1").await;
    shop.order("cat", "o3", "1 floor").await.expect(201);
    shop.event("sell", "o3").await;

    shop.event("sell", "o2").await;
    assert_eq!((shop.counts("floor").await, &shop.status().await["late"]), ([0, 0, 2], &json!(1)));
    assert_eq!(shop.holds("state=late").await[0]["order"], "o2");
    shop.settle(&bobs, "sell").await.expect_problem(409, "conflict");
    shop.event("refund", "o1").await;
    shop.settle(&bobs, "sell").await.expect(200);
    assert_eq!((shop.counts("floor").await, &shop.status().await["late"]), ([0, 0, 2], &json!(0)));
}
