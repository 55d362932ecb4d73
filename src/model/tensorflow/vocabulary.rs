//! A lookup table in a text file, with one entry on each line.

use super::ops::parse_numbers;
use super::resource::{import, resource};
use crate::error::{Result, bail, ensure};
use crate::model::call::Call;
use crate::model::files::Folder;
use crate::model::graph::Kind;
use crate::model::item::List;
use crate::model::lowering::{Lowered, Site, op};
use crate::ops::create::sequence;
use crate::tensor::{DType, Tensor};

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

pub fn import_file(s: &Site, folder: Folder) -> Lowered {
    let columns = [s.int("key_index", WHOLE_LINE), s.int("value_index", LINE_NUMBER)];
    let (count, offset) = (s.int("vocab_size", -1) as usize, s.int("offset", 0));
    let delimiter = s.text("delimiter", "\t").bytes().next().unwrap_or(b'\t');
    let lowered = op(move |_, c| {
        let file = folder.open(&String::from_utf8_lossy(&c.text(1)?))?.read_all()?;
        let lines = file.split_inclusive(|&byte| byte == b'\n').take(count).map(|line| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            line.strip_suffix(b"\r").unwrap_or(line)
        });
        List::check_len(lines.clone().count() / 4)?;
        let (lines, dtypes) = (lines.collect::<Vec<_>>(), resource(c)?.table_types);
        let mut side = |at: usize| match columns[at] {
            LINE_NUMBER => sequence(c.cx, lines.len(), DType::I64, offset as f64, 1.0),
            column => read_column(c, &lines, column, delimiter, dtypes[at].unwrap_or(DType::String)),
        };
        let (keys, values) = (side(0)?, side(1)?);
        import(c, &keys, &values)
    });
    lowered.kind(Kind::Effect).typed::<DType>([])
}

fn read_column(c: &mut Call, lines: &[&[u8]], column: i64, delimiter: u8, dtype: DType) -> Result<Tensor> {
    ensure!(column >= WHOLE_LINE, Model, "a vocabulary has no column {column}");
    let mut fields = Vec::with_capacity(lines.len());
    for (line, number) in lines.iter().zip(1..) {
        let field = if column == WHOLE_LINE {
            Some(*line)
        } else {
            line.split(|&byte| byte == delimiter).nth(column as usize)
        };
        let Some(field) = field else { bail!(Model, "line {number} of a vocabulary has no column {column}") };
        fields.push(field);
    }
    match dtype {
        DType::String => c.strings.tensor(c.cx, &[fields.len()], fields),
        _ => parse_numbers(c.cx, &fields, dtype),
    }
}
