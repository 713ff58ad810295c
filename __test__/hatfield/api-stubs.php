<?php

// The part of Hatfield's extension API that rewind uses, with the same names and signatures.

declare(strict_types=1);

namespace Ineersa\Hatfield\ExtensionApi {
    interface HatfieldExtensionInterface
    {
        public function register(ExtensionApiInterface $api): void;
    }

    interface ExtensionApiInterface
    {
        public function getCwd(): string;

        public function getSettings(string $key): array;

        public function registerAfterTurnCommitHook(Lifecycle\AfterTurnCommitHookInterface $hook): void;

        public function registerToolCallHook(Tool\ToolCallHookInterface $hook): void;

        public function registerToolResultHook(Tool\ToolResultHookInterface $hook): void;

        public function registerCommand(Command\CommandDefinitionDTO $definition, Command\ExtensionCommandHandlerInterface $handler): void;
    }
}

namespace Ineersa\Hatfield\ExtensionApi\Lifecycle {
    interface AfterTurnCommitHookInterface
    {
        public function onAfterTurnCommit(AfterTurnCommitHookContextDTO $context): void;
    }

    final readonly class AfterTurnCommitHookContextDTO
    {
        public function __construct(public string $runId, public int $turnNo, public string $status, public array $events, public int $effectsCount)
        {
        }
    }

    final readonly class AfterTurnCommitEventSummaryDTO
    {
        public function __construct(public int $seq, public string $type, public array $payload = [], public ?int $turnNo = null, public ?string $createdAt = null)
        {
        }
    }
}

namespace Ineersa\Hatfield\ExtensionApi\Command {
    interface CommandContextInterface
    {
        public function notify(string $message, string $level = 'info'): void;
    }

    interface ExtensionCommandHandlerInterface
    {
        public function handle(string $args, CommandContextInterface $context): void;
    }

    final readonly class CommandDefinitionDTO
    {
        public function __construct(public string $name, public array $aliases = [], public string $description = '', public string $usage = '', public bool $acceptsArguments = false)
        {
        }
    }
}

namespace Ineersa\Hatfield\ExtensionApi\Tool {
    interface ToolCallHookInterface
    {
        public function onToolCall(ToolCallContextDTO $context): ToolCallDecisionDTO;
    }

    interface ToolResultHookInterface
    {
        public function onToolResult(ToolResultContextDTO $context): ToolResultDecisionDTO;
    }

    final readonly class ToolCallContextDTO
    {
        public function __construct(public string $toolCallId, public string $toolName, public array $arguments, public int $orderIndex, public ?string $runId = null, public ?int $turnNo = null, public ?string $cwd = null, public array $metadata = [])
        {
        }
    }

    final readonly class ToolResultContextDTO
    {
        public function __construct(public string $toolCallId, public string $toolName, public array $arguments, public bool $isError, public array $content, public array $details, public ?string $runId = null, public ?int $turnNo = null, public ?string $cwd = null, public array $metadata = [])
        {
        }
    }

    final readonly class ToolCallDecisionDTO
    {
        private function __construct(public ?string $reason)
        {
        }

        public static function allow(): self
        {
            return new self(null);
        }

        public static function block(string $reason, array $details = []): self
        {
            return new self($reason);
        }
    }

    final readonly class ToolResultDecisionDTO
    {
        public static function keep(): self
        {
            return new self();
        }
    }
}

namespace Ineersa\Hatfield\ExtensionApi\Tui {
    interface TuiExtensionInterface
    {
        public function registerTui(TuiExtensionContextInterface $context): void;
    }

    interface TuiExtensionContextInterface
    {
        public function requestRender(bool $force = false): void;

        public function setStatus(string $key, ?string $text): void;

        public function onTick(\Closure $listener): void;
    }
}
