"""Tandem's `context_runs/<run_id>/` folders, in and out."""

from mnemolog.formats.tandem.exports import write_folder
from mnemolog.formats.tandem.files import is_tandem
from mnemolog.formats.tandem.imports import read_folder

__all__ = ["is_tandem", "read_folder", "write_folder"]
