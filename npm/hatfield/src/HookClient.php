<?php

declare(strict_types=1);

namespace FileRewind\Hatfield;

/**
 * Runs `rewind hook hatfield`, which enforces its own deadline.
 *
 * Hatfield's `exec()` has no standard input, and arguments would expose prompts in the process list.
 */
final readonly class HookClient
{
    private const array CONFIG_KEYS = [
        'max_retained_turns' => 'maxRetainedTurns',
        'max_file_bytes' => 'maxFileBytes',
        'git_timeout_seconds' => 'hookTimeoutSeconds',
    ];
    private const int JSON_FLAGS = \JSON_INVALID_UTF8_SUBSTITUTE | \JSON_PARTIAL_OUTPUT_ON_ERROR;

    /** @param array<string, mixed> $settings the `file_rewind` settings */
    public function __construct(private string $directory, private array $settings)
    {
    }

    /**
     * @param array<string, mixed> $fields
     *
     * @return array<string, string> the reply's `notice`, `denial` or `response`
     */
    public function sendEvent(string $type, string $session, array $fields): array
    {
        $home = getenv('REWIND_HOME') ?: (getenv('HOME') ?: getenv('USERPROFILE')).'/.rewind';
        $executable = "$home/bin/rewind".('Windows' === \PHP_OS_FAMILY ? '.exe' : '');
        $command = [$executable, 'hook', 'hatfield', '--home', $home, ...$this->buildConfigArguments()];
        $input = json_encode(['type' => $type, 'session' => $session, 'directory' => $this->directory] + $fields, self::JSON_FLAGS);
        $process = @proc_open($command, [['pipe', 'r'], ['pipe', 'w'], ['redirect', 1]], $pipes);
        $output = '';
        if (false !== $process) {
            @fwrite($pipes[0], $input);
            fclose($pipes[0]);
            // A signal can interrupt a read.
            while (!feof($pipes[1])) {
                $output .= @stream_get_contents($pipes[1]);
            }
        }
        $reply = json_decode($output, true);
        if (false !== $process) {
            proc_close($process);
        }
        if (!\is_array($reply)) {
            throw new \RuntimeException("$executable can't be run, or sent no reply. Run `rewind install hatfield` in this project.");
        }

        return $reply;
    }

    /** @return list<string> */
    private function buildConfigArguments(): array
    {
        $config = [];
        foreach (self::CONFIG_KEYS as $setting => $key) {
            $value = $this->settings[$setting] ?? null;
            if (is_numeric($value)) {
                $config[$key] = max(1, (int) $value);
            } elseif (null !== $value) {
                throw new \RuntimeException("file_rewind.$setting in Hatfield's settings must be a number. Fix it, then restart Hatfield.");
            }
        }

        return [] === $config ? [] : ['--config', json_encode($config)];
    }
}
