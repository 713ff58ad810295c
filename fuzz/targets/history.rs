//! History lines, with and without valid checksums, and the turns and undo stacks that follow from them.
#![no_main]

use rewind::history::History;
use rewind::object::Oid;
use rewind::store::log::{Log, line};
use rewind::store::record::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Log::parse(bytes).unwrap();
    Record::from_commit(Oid::UNKNOWN, bytes);
    let lines: String = String::from_utf8_lossy(bytes).lines().map(line).collect();
    let records = Log::parse(lines.as_bytes()).unwrap().records;
    let written: String = records.iter().map(Record::line).collect();
    assert_eq!(Log::parse(written.as_bytes()).unwrap().records, records);
    let history = History::new(records, Vec::new());
    for point in history.points(true) {
        history.checkpoint(point);
        let _ = history.tree(point);
    }
});
