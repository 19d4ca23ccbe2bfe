//! What `scripts/fuzz.py` has found: checkpoints whose checksums are right, and whose contents do not fit.

use rmpv::Value;

use crate::support::{SMALL, Sandbox};

const RDPG: &str = "--algo rdpg --env Pendulum-v1 --width 4 --warmup 0 --eval-episodes 1";

type Change = fn(&mut Value);

/// By keys of maps and places in arrays. `*` is the first entry of either.
fn find<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('/').fold(value, |value, key| match value {
        Value::Map(entries) => {
            &mut entries.iter_mut().find(|(own, _)| key == "*" || own.as_str() == Some(key)).expect(key).1
        }
        Value::Array(items) => &mut items[key.parse().unwrap_or(0)],
        other => panic!("{other} has no {key}"),
    })
}

fn shorten(value: &mut Value) {
    let Value::Array(items) = value else { panic!("{value} is no array") };
    items.pop();
}

#[test]
fn a_checkpoint_whose_parts_do_not_fit_is_refused() {
    let grid = SMALL.to_owned();
    let learners = format!("{SMALL} --learners 2");
    let rdpg = RDPG.to_owned();
    let cases: [(_, _, Change, _); 8] = [
        (&grid, "weights/*/values", shorten, "do not fill"),
        (&grid, "adam/moments/*/1", shorten, "moments"),
        (&grid, "envs/0/actions", |actions| *actions = Value::Array(vec![255.into()]), "not an action"),
        (&learners, "standing/server/networks/*/adam/moments/*/0", shorten, "moments"),
        (&learners, "standing/server/weights/*/0", shorten, "another network"),
        (&rdpg, "replay/0/numbers", shorten, "replay"),
        (&rdpg, "replay/0/count", |count| *count = 1.into(), "replay"),
        (&rdpg, "replay", shorten, "replay"),
    ];
    for (flags, path, change, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("train {flags} --frames 256 --out run"));
        let file = sandbox.read("run/checkpoint.bin");
        let mut checkpoint = rmpv::decode::read_value(&mut &file[16..]).unwrap();
        change(find(&mut checkpoint, &format!("state/{path}")));
        let mut body = Vec::new();
        rmpv::encode::write_value(&mut body, &checkpoint).unwrap();
        sandbox.write(
            "run/checkpoint.bin",
            [&file[..12], &crc32fast::hash(&body).to_le_bytes(), &body].concat(),
        );
        sandbox.refuses("train --resume run", cause);
    }
}
