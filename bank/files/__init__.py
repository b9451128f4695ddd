"""Bank and response files as users have them. One reader of each serves every command."""

from tempocat.bank.files.banks.reader import read_bank
from tempocat.bank.files.banks.writer import bank_table
from tempocat.bank.files.formats import BankFormat, FileFormats, ResponseFormat, split_formats
from tempocat.bank.files.responses.reader import ResponseSource, read_responses

__all__ = [
    "BankFormat",
    "FileFormats",
    "ResponseFormat",
    "ResponseSource",
    "bank_table",
    "read_bank",
    "read_responses",
    "split_formats",
]
