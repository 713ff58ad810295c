<?php

// One Hatfield process: loads the project's extension, performs the action on stdin, and prints the result.

declare(strict_types=1);

use Ineersa\Hatfield\ExtensionApi\{Command, ExtensionApiInterface, Lifecycle, Tool, Tui};

require __DIR__.'/api-stubs.php';

// Like Symfony's handler, this turns unsuppressed warnings into exceptions.
error_reporting(\E_ALL);
set_error_handler(static fn (int $level, string $message) => error_reporting() & $level ? throw new ErrorException($message) : true);

class Host implements ExtensionApiInterface, Tui\TuiExtensionContextInterface, Command\CommandContextInterface
{
    public array $handlers = [];
    public array $result = ['messages' => [], 'status' => null, 'denial' => null];

    public function __construct(public array $action) {}
    public function getCwd(): string { return $this->action['directory']; }
    public function getSettings(string $key): array { return $this->action['settings'][$key] ?? []; }
    public function registerAfterTurnCommitHook($hook): void { $this->handlers['commit'] = $hook; }
    public function registerToolCallHook($hook): void { $this->handlers['call'] = $hook; }
    public function registerToolResultHook($hook): void { $this->handlers['result'] = $hook; }
    public function registerCommand($definition, $handler): void { $this->handlers["/$definition->name"] = $handler; }
    public function requestRender(bool $force = false): void {}
    public function setStatus(string $key, ?string $text): void { $this->result['status'] = $text; }
    public function onTick(Closure $listener): void { $this->handlers['tick'] = $listener; }
    public function notify(string $message, string $level = 'info'): void { $this->result['messages'][] = "$level: $message"; }
}

$action = json_decode(stream_get_contents(\STDIN), true);
// The API has had the session id in two interfaces.
$host = ($action['hasSessionApi'] ?? false) ? new class($action) extends Host {
    public function session(): object
    {
        return new class($this->action['session']) {
            public function __construct(private string $id) {}
            public function getSessionId(): string { return $this->id; }
        };
    }
} : new class($action) extends Host {
    public function getSessionId(): string { return $this->action['session']; }
};
require "$action[directory]/.hatfield/extensions/vendor/autoload.php";
$extension = new FileRewind\Hatfield\RewindExtension();
$extension->register($host);
if (in_array($action['type'], ['/rewind', 'tick'], true)) {
    $extension->registerTui($host);
}

['type' => $type, 'session' => $session] = $action;
$handler = $host->handlers[$type] ?? null;
$createEvent = static fn (array $event) => new Lifecycle\AfterTurnCommitEventSummaryDTO(1, $event['type'], $event['payload'] ?? []);
match ($type) {
    'commit' => $handler?->onAfterTurnCommit(new Lifecycle\AfterTurnCommitHookContextDTO($session, 1, $action['status'], array_map($createEvent, $action['events']), 0)),
    'call' => $host->result['denial'] = $handler?->onToolCall(new Tool\ToolCallContextDTO('call-1', $action['tool'], $action['arguments'], 0, $session))->reason,
    'result' => $handler?->onToolResult(new Tool\ToolResultContextDTO('call-1', $action['tool'], $action['arguments'], false, [], [], $session)),
    '/rewind' => $handler->handle($action['text'], $host),
    'tick' => $handler(),
};
echo json_encode($host->result);
