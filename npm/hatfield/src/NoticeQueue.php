<?php

declare(strict_types=1);

namespace FileRewind\Hatfield;

/** Passes notices from Hatfield's workers, which have no terminal, to its TUI process. No method throws. */
final readonly class NoticeQueue
{
    private string $path;

    public function __construct(string $directory)
    {
        // Checkpoints exclude this directory.
        $this->path = "$directory/.hatfield/tmp/rewind-notices";
    }

    public function addNotice(string $notice): void
    {
        // Not recursive, so that a deleted project isn't recreated.
        @mkdir(\dirname($this->path, 2));
        @mkdir(\dirname($this->path));
        $isQueued = str_contains((string) @file_get_contents($this->path), $notice);
        if (!$isQueued && false === @file_put_contents($this->path, "$notice\n", \FILE_APPEND)) {
            error_log($notice);
        }
    }

    public function takeNotices(): ?string
    {
        $claimedPath = $this->path.'.'.getmypid();
        clearstatcache(false, $this->path);
        if (!is_file($this->path) || !@rename($this->path, $claimedPath)) {
            return null;
        }
        $text = (string) @file_get_contents($claimedPath);
        @unlink($claimedPath);

        // A repository can contain this file, so its control characters must not reach the terminal.
        return trim((string) preg_replace('/[^\P{Cc}\n]/u', '?', $text)) ?: null;
    }
}
