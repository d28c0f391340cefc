//! A folder of numbered Parquet files, of which all but the last are full.

use std::fs::{self, File};
use std::io::Result;
use std::path::{Path, PathBuf};

use crate::row::{self, Row};

/// The last file is written anew with each batch, which bounds how large files should be.
const ROWS_PER_FILE: usize = 10_000;

pub struct Table {
    folder: PathBuf,
    full_files: usize,
    /// The rows of the last file.
    latest: Vec<Row>,
}

/// Keeps other processes out of the folder, even a frozen one whose lease has passed on.
pub fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.try_lock()?;
    Ok(lock)
}

impl Table {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut table = Self { folder: folder.into(), full_files: 0, latest: Vec::new() };
        while table.path(table.full_files + 1).try_exists()? {
            table.full_files += 1;
        }
        if table.path(table.full_files).try_exists()? {
            table.latest = table.read(table.full_files)?;
        }
        Ok(table)
    }

    pub fn len(&self) -> usize {
        self.full_files * ROWS_PER_FILE + self.latest.len()
    }

    pub fn append(&mut self, rows: Vec<Row>) -> Result<()> {
        for row in rows {
            if self.latest.len() == ROWS_PER_FILE {
                self.write(self.full_files, &self.latest)?;
                (self.full_files, self.latest) = (self.full_files + 1, Vec::new());
            }
            self.latest.push(row);
        }
        self.write(self.full_files, &self.latest)
    }

    /// Keeps the first `len` rows. It works from the end, so that a crash leaves no hole.
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        if len == self.len() {
            return Ok(());
        }
        while self.full_files * ROWS_PER_FILE > len {
            let earlier = self.read(self.full_files - 1)?;
            if self.path(self.full_files).try_exists()? {
                fs::remove_file(self.path(self.full_files))?;
            }
            (self.full_files, self.latest) = (self.full_files - 1, earlier);
        }
        self.latest.truncate(len - self.full_files * ROWS_PER_FILE);
        self.write(self.full_files, &self.latest)
    }

    /// Shows each row with its number, and writes the files anew in which one changed.
    pub fn edit(&mut self, change: impl Fn(usize, &mut Row)) -> Result<()> {
        for file in 0..=self.full_files {
            let stored = self.read(file)?;
            let mut rows = stored.clone();
            (file * ROWS_PER_FILE..).zip(&mut rows).for_each(|(number, row)| change(number, row));
            if rows != stored {
                self.write(file, &rows)?;
            }
            if file == self.full_files {
                self.latest = rows;
            }
        }
        Ok(())
    }

    fn read(&self, file: usize) -> Result<Vec<Row>> {
        Ok(row::read(File::open(self.path(file))?)?)
    }

    /// A query sees the old file or the new one, and the new one survives a power cut.
    fn write(&self, file: usize, rows: &[Row]) -> Result<()> {
        let draft_path = self.folder.join("draft");
        let draft = File::create(&draft_path)?;
        row::write(&draft, rows)?;
        draft.sync_all()?;
        fs::rename(draft_path, self.path(file))?;
        File::open(&self.folder)?.sync_all()
    }

    fn path(&self, file: usize) -> PathBuf {
        self.folder.join(format!("{file:08}.parquet"))
    }
}
