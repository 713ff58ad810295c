<?php

// Loads the extension until Composer has regenerated its autoloader.

declare(strict_types=1);

spl_autoload_register(static function (string $class): void {
    if (preg_match('/^FileRewind\\\\Hatfield\\\\(\w+)$/', $class, $match) && is_file($path = __DIR__."/src/$match[1].php")) {
        require $path;
    }
});
