//! One event as a row, and rows as a Parquet file.

use std::fs::File;
use std::sync::Arc;

use lastevent::Event;
use lastevent::core::Json;
use lastevent::core::raw::Value;
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::SerializedFileReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::record::RowAccessor;
use parquet::schema::parser::parse_message_type;

const SCHEMA: &str = "message event {
    optional int64 recorded_on (TIMESTAMP(MILLIS, true));
    optional int64 version;
    optional binary event_id (STRING);
    optional binary type (STRING);
    optional binary customer (STRING);
    optional binary actor (STRING);
    optional binary city (STRING);
    optional binary tier (STRING);
}";

#[derive(Clone, PartialEq)]
pub struct Row {
    recorded_on: Option<i64>,
    version: Option<i64>,
    event_id: Option<String>,
    event_type: Option<String>,
    pub customer: Option<String>,
    actor: Option<String>,
    city: Option<String>,
    tier: Option<String>,
}

impl Row {
    pub fn of(event: &Event, json: Json) -> Self {
        let state = event.state.as_deref().map(Value::from);
        let text = |path: &[&str]| Some(path.iter().try_fold(state?, Value::get)?.as_str()?.to_owned());
        Self {
            recorded_on: Some(event.recorded_on.timestamp_millis()),
            version: event.version,
            event_id: Some(event.id.to_string()),
            event_type: Some(event.event_type.clone()),
            customer: (!event.is_collection_wide()).then(|| json.text(event.entity_id.value())),
            actor: event.actor.clone(),
            city: text(&["address", "city"]),
            tier: text(&["tier"]),
        }
    }

    /// Removes what erasure removes from the trail.
    pub fn erase(&mut self) {
        (self.city, self.tier) = (None, None);
    }
}

pub fn write(file: &File, rows: &[Row]) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(parse_message_type(SCHEMA)?), Arc::new(properties))?;
    let mut group = writer.next_row_group()?;
    let numbers: [fn(&Row) -> Option<i64>; 2] = [|row| row.recorded_on, |row| row.version];
    for number in numbers {
        write_column::<Int64Type>(&mut group, rows.iter().map(number))?;
    }
    let texts: [fn(&Row) -> &Option<String>; 6] = [
        |row| &row.event_id,
        |row| &row.event_type,
        |row| &row.customer,
        |row| &row.actor,
        |row| &row.city,
        |row| &row.tier,
    ];
    for text in texts {
        write_column::<ByteArrayType>(&mut group, rows.iter().map(|row| text(row).as_deref().map(Into::into)))?;
    }
    group.close()?;
    writer.close().map(drop)
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, &File>,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let mut levels = Vec::new();
    let values: Vec<_> = cells.inspect(|cell| levels.push(cell.is_some().into())).flatten().collect();
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("the schema lacks a column".into()))?;
    column.typed::<T>().write_batch(&values, Some(&levels), None)?;
    column.close()
}

pub fn read(file: File) -> Result<Vec<Row>> {
    let decode = |stored: parquet::record::Row| {
        let text = |column| stored.get_string(column).ok().cloned();
        Row {
            recorded_on: stored.get_timestamp_millis(0).ok(),
            version: stored.get_long(1).ok(),
            event_id: text(2),
            event_type: text(3),
            customer: text(4),
            actor: text(5),
            city: text(6),
            tier: text(7),
        }
    };
    SerializedFileReader::new(file)?.into_iter().map(|stored| stored.map(decode)).collect()
}
