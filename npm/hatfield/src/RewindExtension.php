<?php

declare(strict_types=1);

namespace FileRewind\Hatfield;

use Ineersa\Hatfield\ExtensionApi\Command\CommandContextInterface;
use Ineersa\Hatfield\ExtensionApi\Command\CommandDefinitionDTO;
use Ineersa\Hatfield\ExtensionApi\Command\ExtensionCommandHandlerInterface;
use Ineersa\Hatfield\ExtensionApi\ExtensionApiInterface;
use Ineersa\Hatfield\ExtensionApi\HatfieldExtensionInterface;
use Ineersa\Hatfield\ExtensionApi\Lifecycle\AfterTurnCommitHookContextDTO;
use Ineersa\Hatfield\ExtensionApi\Lifecycle\AfterTurnCommitHookInterface;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolCallContextDTO;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolCallDecisionDTO;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolCallHookInterface;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolResultContextDTO;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolResultDecisionDTO;
use Ineersa\Hatfield\ExtensionApi\Tool\ToolResultHookInterface;
use Ineersa\Hatfield\ExtensionApi\Tui\TuiExtensionContextInterface;
use Ineersa\Hatfield\ExtensionApi\Tui\TuiExtensionInterface;

/** Forwards Hatfield's events to rewind. Each of Hatfield's processes has its own instance. */
final class RewindExtension implements HatfieldExtensionInterface, TuiExtensionInterface, AfterTurnCommitHookInterface, ToolCallHookInterface, ToolResultHookInterface, ExtensionCommandHandlerInterface
{
    private const array BOUNDARY_EVENTS = ['run_started', 'agent_command_applied', 'agent_end', 'llm_step_failed'];
    private const array READ_ONLY_TOOLS = ['read', 'view_image', 'hatfield_docs', 'ask_human', 'agent_retrieve'];
    private const int STATUS_SECONDS = 300;

    private ExtensionApiInterface $api;
    private HookClient $client;
    private NoticeQueue $notices;
    private ?TuiExtensionContextInterface $tui = null;
    private ?string $status = null;
    private int $statusExpiry = 0;

    public function register(ExtensionApiInterface $api): void
    {
        $settings = $api->getSettings('file_rewind');
        $this->api = $api;
        $this->client = new HookClient($api->getCwd(), $settings);
        $this->notices = new NoticeQueue($api->getCwd());
        $usage = '/rewind [list | diff N | restore N | revert N | yes | undo | help]';
        $api->registerCommand(new CommandDefinitionDTO('rewind', [], 'Undo what the agent did to files', $usage, true), $this);
        if (false !== filter_var($settings['enabled'] ?? true, \FILTER_VALIDATE_BOOL, \FILTER_NULL_ON_FAILURE)) {
            $api->registerAfterTurnCommitHook($this);
            $api->registerToolCallHook($this);
            $api->registerToolResultHook($this);
        }
    }

    public function registerTui(TuiExtensionContextInterface $context): void
    {
        $this->tui = $context;
        $context->onTick($this->updateStatus(...));
    }

    public function onAfterTurnCommit(AfterTurnCommitHookContextDTO $context): void
    {
        foreach ($context->events as $event) {
            if (\in_array($event->type, self::BOUNDARY_EVENTS, true)) {
                $this->recordEvent($event->type, $context->runId, ['status' => $context->status, 'payload' => $event->payload]);
            }
        }
    }

    public function onToolCall(ToolCallContextDTO $context): ToolCallDecisionDTO
    {
        $denial = $this->recordToolEvent('tool_call', $context)['denial'] ?? null;

        return \is_string($denial) ? ToolCallDecisionDTO::block($denial) : ToolCallDecisionDTO::allow();
    }

    public function onToolResult(ToolResultContextDTO $context): ToolResultDecisionDTO
    {
        $this->recordToolEvent('tool_result', $context);

        return ToolResultDecisionDTO::keep();
    }

    public function handle(string $args, CommandContextInterface $context): void
    {
        foreach (array_filter([$this->status, $this->notices->takeNotices()]) as $notice) {
            $context->notify($notice, 'warning');
        }
        $this->setStatus(null);
        try {
            // Later versions of the API moved the session id out of the TUI context.
            $session = method_exists($this->api, 'session') ? $this->api->session() : $this->tui;
            $reply = $this->client->sendEvent('command', $session?->getSessionId() ?? '', ['text' => $args]);
            $context->notify($reply['response'] ?? throw new \RuntimeException($reply['notice'] ?? 'The hook sent no response.'));
        } catch (\Throwable $error) {
            $context->notify("rewind: {$error->getMessage()}", 'error');
        }
    }

    /** @return array<string, string> */
    private function recordToolEvent(string $type, ToolCallContextDTO|ToolResultContextDTO $context): array
    {
        if (\in_array($context->toolName, self::READ_ONLY_TOOLS, true)) {
            return [];
        }

        return $this->recordEvent($type, $context->runId ?? '', [
            'tool' => $context->toolName,
            'call' => $context->toolCallId,
            'cwd' => $context->cwd ?? $this->api->getCwd(),
            'payload' => array_intersect_key($context->arguments, ['command' => true, 'path' => true]),
        ]);
    }

    /**
     * Never throws, because Hatfield denies a tool whose hook does.
     *
     * @param array<string, mixed> $fields
     *
     * @return array<string, string>
     */
    private function recordEvent(string $type, string $session, array $fields): array
    {
        try {
            $reply = $this->client->sendEvent($type, $session, $fields);
        } catch (\Throwable $error) {
            $reply = ['notice' => "rewind: this turn is not protected. {$error->getMessage()}"];
        }
        if (\is_string($reply['notice'] ?? null)) {
            $this->notices->addNotice($reply['notice']);
        }

        return $reply;
    }

    private function updateStatus(): void
    {
        $text = $this->notices->takeNotices();
        if (null !== $text || null !== $this->status && time() > $this->statusExpiry) {
            $this->setStatus($text);
        }
    }

    private function setStatus(?string $text): void
    {
        [$this->status, $this->statusExpiry] = [$text, time() + self::STATUS_SECONDS];
        $this->tui?->setStatus('rewind', $text);
        $this->tui?->requestRender();
    }
}
